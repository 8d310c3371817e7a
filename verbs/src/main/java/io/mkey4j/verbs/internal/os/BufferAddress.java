package io.mkey4j.verbs.internal.os;

import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Reads where a direct buffer lies, with no native call and no warning where the JVM allows it. */
public final class BufferAddress {
  // MemorySegment is final from this release, and Unsafe warns soon after it.
  private static final int MEMORY_SEGMENT_RELEASE = 22;
  private static final boolean BY_SEGMENT = Runtime.version().feature() >= MEMORY_SEGMENT_RELEASE;
  private static final @Nullable MethodHandle READER = reader();

  private BufferAddress() {}

  /** The address of the byte at the buffer's position. */
  public static long of(ByteBuffer direct) {
    if (READER == null) {
      Libc.LIBRARY.require();
      return Pointer.nativeValue(Native.getDirectBufferPointer(direct)) + direct.position();
    }
    try {
      return (long) READER.invokeExact(direct) + (BY_SEGMENT ? 0 : direct.position());
    } catch (Throwable e) {
      throw Teardown.rethrow(e);
    }
  }

  /** Whether {@link #of} does without JNA. */
  static boolean isPlainJava() {
    return READER != null;
  }

  private static @Nullable MethodHandle reader() {
    try {
      return (BY_SEGMENT ? bySegment() : byUnsafe())
          .asType(MethodType.methodType(long.class, ByteBuffer.class));
    } catch (ReflectiveOperationException | RuntimeException leftOutOfThisRuntime) {
      return null;
    }
  }

  private static MethodHandle bySegment() throws ReflectiveOperationException {
    Class<?> segment = Class.forName("java.lang.foreign.MemorySegment");
    MethodHandles.Lookup lookup = MethodHandles.publicLookup();
    return MethodHandles.filterReturnValue(
        lookup.unreflect(segment.getMethod("ofBuffer", Buffer.class)),
        lookup.unreflect(segment.getMethod("address")));
  }

  private static MethodHandle byUnsafe() throws ReflectiveOperationException {
    Class<?> type = Class.forName("sun.misc.Unsafe");
    Field instance = type.getDeclaredField("theUnsafe");
    instance.setAccessible(true);
    Object unsafe = instance.get(null);
    Object offset =
        type.getMethod("objectFieldOffset", Field.class)
            .invoke(unsafe, Buffer.class.getDeclaredField("address"));
    return MethodHandles.insertArguments(
        MethodHandles.publicLookup()
            .unreflect(type.getMethod("getLong", Object.class, long.class))
            .bindTo(unsafe),
        1,
        offset);
  }
}
