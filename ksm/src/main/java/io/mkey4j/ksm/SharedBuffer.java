package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A pooled buffer that closes with its last reference, for allocators whose buffers may be freed
 * while the card still uses them. Its maker has one reference, and each open lease another. Safe
 * across threads.
 */
public final class SharedBuffer {
  private final PooledBuffer buffer;
  private final AtomicInteger references = new AtomicInteger(1);
  private final AtomicBoolean released = new AtomicBoolean();

  private SharedBuffer(PooledBuffer buffer) {
    this.buffer = buffer;
  }

  /** Takes a buffer, and throws as {@link BufferPool#take} does. */
  public static SharedBuffer take(BufferPool pool, long length) {
    requireNonNull(pool, "pool");
    PooledBuffer buffer = pool.take(length);
    try {
      return new SharedBuffer(buffer);
    } catch (Throwable e) {
      buffer.close();
      throw e;
    }
  }

  /** The buffer itself. Do not close it. */
  public PooledBuffer buffer() {
    return buffer;
  }

  /**
   * A key to part of the buffer, which keeps all of it from going back to the pool.
   *
   * @throws IllegalArgumentException if the part is out of range
   * @throws IllegalStateException if the last reference has gone
   */
  public Lease lease(long offset, long length) {
    Ranges.checkPartOrNone(offset, length, buffer.length());
    if (references.getAndUpdate(count -> count == 0 ? 0 : count + 1) == 0) {
      throw new IllegalStateException("the buffer has been released");
    }
    try {
      return BackedLease.of(buffer).part(offset, length, this::drop);
    } catch (Throwable e) {
      Teardown.undo(e, this::drop);
      throw e;
    }
  }

  /** Drops the maker's reference. Doing so again does nothing. */
  public void release() {
    if (!released.getAndSet(true)) {
      drop();
    }
  }

  private void drop() {
    if (references.decrementAndGet() == 0) {
      buffer.close();
    }
  }
}
