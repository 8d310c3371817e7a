package io.mkey4j.arrow;

import io.mkey4j.ksm.PooledBuffer;
import java.util.concurrent.atomic.AtomicInteger;

/** A pooled buffer that closes with its last reference. It starts with one. */
final class SharedBuffer {
  final PooledBuffer pooled;
  private final AtomicInteger references = new AtomicInteger(1);

  SharedBuffer(PooledBuffer pooled) {
    this.pooled = pooled;
  }

  void retain() {
    if (references.getAndUpdate(count -> count == 0 ? 0 : count + 1) == 0) {
      throw new IllegalStateException("the buffer was released while it was being leased");
    }
  }

  void release() {
    if (references.decrementAndGet() == 0) {
      pooled.close();
    }
  }
}
