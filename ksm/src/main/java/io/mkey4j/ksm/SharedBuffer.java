package io.mkey4j.ksm;

import io.mkey4j.ksm.internal.pool.ArenaPool;
import io.mkey4j.ksm.internal.pool.BufferLease;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * A pooled buffer that closes with its last reference, for allocators whose buffers may be freed
 * while the card still uses them. Its maker has one reference, and each open lease another. Safe
 * across threads.
 *
 * <p>If its pool closes first, its keys end, but its bytes stay in memory until the last reference.
 */
@SuppressWarnings("exports") // Users compile without JSpecify.
public final class SharedBuffer {
  private final BufferLease buffer;

  private SharedBuffer(BufferLease buffer) {
    this.buffer = buffer;
  }

  /** Takes a buffer, and throws as {@link BufferPool#take} does. */
  public static SharedBuffer take(BufferPool pool, long length) {
    return over((BufferLease) ArenaPool.of(pool).sharing().take(length));
  }

  /** As {@link #take}, but it gives null where {@link BufferPool#tryTake} does. */
  public static @Nullable SharedBuffer tryTake(BufferPool pool, long length) {
    PooledBuffer ready = ArenaPool.of(pool).sharing().tryTake(length);
    return ready == null ? null : over((BufferLease) ready);
  }

  private static SharedBuffer over(BufferLease buffer) {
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
   * A big-endian view that starts with the buffer's bytes, and may be longer. It costs no
   * allocation, since the bytes' later owners get the same object: use it only by index, and only
   * until {@link #release}.
   */
  public ByteBuffer sharedView() {
    return buffer.sharedView();
  }

  /**
   * A key to part of the buffer, which keeps all of it from going back to the pool.
   *
   * @throws IllegalArgumentException if the part is out of range
   * @throws IllegalStateException if the last reference has gone
   */
  public Lease lease(long offset, long length) {
    Ranges.checkPartOrNone(offset, length, buffer.length());
    return buffer.part(offset, length);
  }

  /**
   * A key to all of the buffer on another domain, as {@link PooledBuffer#on} gives, which keeps it
   * in the same way.
   */
  public Lease leaseOn(KeyDomain domain) {
    return buffer.retainedOn(domain);
  }

  /** Drops the maker's reference. Doing so again only repeats a release that was refused. */
  public void release() {
    buffer.closeWithLastPart();
  }
}
