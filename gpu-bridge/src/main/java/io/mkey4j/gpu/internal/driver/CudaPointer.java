package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.CudaAbi.*;

import io.mkey4j.verbs.internal.os.BufferAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A thread's reusable {@code cuPointerGetAttributes} query, and its latest answer. */
final class CudaPointer {
  private static final int[] ASKED = {
    POINTER_CONTEXT,
    POINTER_MEMORY_TYPE,
    POINTER_IS_MANAGED,
    POINTER_DEVICE_ORDINAL,
    POINTER_RANGE_START,
    POINTER_RANGE_SIZE,
    POINTER_BUFFER_ID
  };

  // One 8-byte result slot per attribute number, then the pointers to them, then the numbers.
  private static final int POINTERS = (POINTER_RANGE_SIZE + 1) * Long.BYTES;
  private static final int NUMBERS = POINTERS + ASKED.length * Long.BYTES;
  private static final ThreadLocal<CudaPointer> OWN = ThreadLocal.withInitial(CudaPointer::new);

  private final ByteBuffer block =
      ByteBuffer.allocateDirect(NUMBERS + ASKED.length * Integer.BYTES)
          .order(ByteOrder.nativeOrder());
  private final long address = BufferAddress.of(block);

  private CudaPointer() {
    for (int i = 0; i < ASKED.length; i++) {
      block.putLong(POINTERS + i * Long.BYTES, address + (long) ASKED[i] * Long.BYTES);
      block.putInt(NUMBERS + i * Integer.BYTES, ASKED[i]);
    }
  }

  /** Needs no context, and gives zeros for a foreign pointer. Valid until the thread asks again. */
  static CudaPointer query(Calls cuda, long pointer) {
    CudaPointer own = OWN.get();
    for (int attribute : ASKED) {
      // Results differ in width.
      own.block.putLong(attribute * Long.BYTES, 0);
    }
    long at = own.address;
    cuda.call("cuPointerGetAttributes", ASKED.length, at + NUMBERS, at + POINTERS, pointer);
    return own;
  }

  long get(int attribute) {
    return block.getLong(attribute * Long.BYTES);
  }
}
