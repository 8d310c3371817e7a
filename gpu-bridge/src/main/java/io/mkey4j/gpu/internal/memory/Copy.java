package io.mkey4j.gpu.internal.memory;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.verbs.internal.os.BufferAddress;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/** A copy between a buffer and one GPU, in one direction. */
public record Copy(Driver driver, int device, boolean toGpu) {
  private static final int STAGING_SIZE = 4 << 20;

  /** Moves the buffer's remaining bytes, and its position. */
  public void run(long pointer, ByteBuffer buffer) {
    if (!buffer.isDirect()) {
      staged(pointer, buffer);
      return;
    }
    try {
      transfer(pointer, BufferAddress.of(buffer), buffer.remaining());
      buffer.position(buffer.limit());
    } finally {
      Reference.reachabilityFence(buffer);
    }
  }

  private void staged(long pointer, ByteBuffer heap) {
    try (Memory staging = new Memory(Math.min(heap.remaining(), STAGING_SIZE))) {
      for (long at = pointer; heap.hasRemaining(); at += staging.size()) {
        int step = (int) Math.min(heap.remaining(), staging.size());
        ByteBuffer staged = staging.getByteBuffer(0, step);
        if (toGpu) {
          staged.put(0, heap, heap.position(), step);
        }
        transfer(at, Pointer.nativeValue(staging), step);
        if (!toGpu) {
          heap.put(heap.position(), staged, 0, step);
        }
        heap.position(heap.position() + step);
      }
    }
  }

  private void transfer(long pointer, long host, long length) {
    if (toGpu) {
      driver.copyToDevice(device, pointer, host, length);
    } else {
      driver.copyToHost(device, host, pointer, length);
    }
  }
}
