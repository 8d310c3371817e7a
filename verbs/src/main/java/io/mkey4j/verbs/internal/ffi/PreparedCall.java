package io.mkey4j.verbs.internal.ffi;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * A call through a function pointer, with its arguments already in native memory. JNA's own way
 * converts each of them every time, which takes longer than posting a work request. One thread at a
 * time.
 *
 * <p>Every call passes three integers or pointers. Both platforms pass them in registers, so a
 * function may take fewer, or narrower ones.
 */
public final class PreparedCall implements AutoCloseable {
  private static final int ARGUMENTS = 3;
  private static final int POINTERS_AT = ARGUMENTS * Long.BYTES;
  private static final int RESULT_AT = 2 * POINTERS_AT;
  private static final int SIZE = RESULT_AT + Long.BYTES;

  // The signature points into it.
  private static final Memory TYPES = new Memory(FfiAbi.TYPE_SIZE + POINTERS_AT);
  private static final long SIGNATURE = describeSignature();

  private final Memory memory = new Memory(SIZE);
  private final long base = Pointer.nativeValue(memory);
  private final ByteBuffer words =
      new Pointer(base).getByteBuffer(0, SIZE).order(ByteOrder.nativeOrder());
  private final long function;

  public PreparedCall(long function, long... arguments) {
    this.function = function;
    for (int i = 0; i < ARGUMENTS; i++) {
      with(i, i < arguments.length ? arguments[i] : 0);
      words.putLong(POINTERS_AT + i * Long.BYTES, base + (long) i * Long.BYTES);
    }
  }

  /** Changes one argument. */
  public PreparedCall with(int index, long argument) {
    words.putLong(index * Long.BYTES, argument);
    return this;
  }

  /** The function's {@code int}, if it returns one. It keeps no errno. */
  public int call() {
    Native.ffi_call(SIGNATURE, function, base + RESULT_AT, base + POINTERS_AT);
    return (int) words.getLong(RESULT_AT);
  }

  @Override
  public void close() {
    memory.close();
  }

  private static long describeSignature() {
    long type = Pointer.nativeValue(TYPES);
    TYPES.clear();
    TYPES.setLong(FfiAbi.TYPE_BYTES, Long.BYTES);
    TYPES.setShort(FfiAbi.TYPE_ALIGNMENT, (short) Long.BYTES);
    TYPES.setShort(FfiAbi.TYPE_CODE, (short) FfiAbi.SINT64);
    for (long i = 0; i < ARGUMENTS; i++) {
      TYPES.setLong(FfiAbi.TYPE_SIZE + i * Long.BYTES, type);
    }
    // 0 stands for the platform's own convention (JNA, native/dispatch.c).
    return Native.ffi_prep_cif(0, ARGUMENTS, type, type + FfiAbi.TYPE_SIZE);
  }
}
