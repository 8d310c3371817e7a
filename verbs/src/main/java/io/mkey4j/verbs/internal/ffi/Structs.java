package io.mkey4j.verbs.internal.ffi;

import com.sun.jna.Pointer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** C structs as host-endian bytes, and reads through native pointers. */
public final class Structs {
  private Structs() {}

  /** A zeroed struct, whose {@link #bytes} are passed to C. */
  public static ByteBuffer of(int size) {
    return ByteBuffer.allocate(size).order(ByteOrder.nativeOrder());
  }

  /** The array behind a struct from {@link #of}. */
  @SuppressWarnings("ByteBufferBackingArray") // Its offset is 0.
  public static byte[] bytes(ByteBuffer struct) {
    return struct.array();
  }

  public static long pointerAt(long address) {
    return new Pointer(address).getLong(0);
  }

  public static int intAt(long address) {
    return new Pointer(address).getInt(0);
  }

  public static String stringAt(long address) {
    return new Pointer(address).getString(0);
  }

  /** The NUL-terminated text at {@code offset}. */
  public static String string(ByteBuffer struct, int offset) {
    int end = offset;
    while (end < struct.capacity() && struct.get(end) != 0) {
      end++;
    }
    return new String(bytes(struct), offset, end - offset, StandardCharsets.UTF_8);
  }

  /** The C function at {@code address}. */
  public static com.sun.jna.Function function(long address) {
    return com.sun.jna.Function.getFunction(new Pointer(address));
  }
}
