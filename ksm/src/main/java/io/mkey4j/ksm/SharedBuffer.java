package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.pool.BufferLease;
import io.mkey4j.verbs.internal.util.Handles;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import org.jspecify.annotations.Nullable;

/**
 * A pooled buffer that closes with its last reference, for allocators whose buffers may be freed
 * while the card still uses them. Its maker has one reference, and each open lease another. Safe
 * across threads.
 */
public final class SharedBuffer {
  private static final VarHandle REFERENCES =
      Handles.field(MethodHandles.lookup(), "references", int.class);
  // The lowest bit is the maker's reference, and the leases count above it.
  private static final int MAKER = 1;
  private static final int LEASE = 2;

  private final PooledBuffer buffer;

  @SuppressWarnings("unused")
  private int references = MAKER;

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
    return lease(offset, length, null);
  }

  /**
   * A key to all of the buffer on another domain, as {@link PooledBuffer#on} gives, which keeps it
   * in the same way.
   */
  public Lease leaseOn(KeyDomain domain) {
    return lease(0, buffer.length(), requireNonNull(domain, "domain"));
  }

  private Lease lease(long offset, long length, @Nullable KeyDomain domain) {
    Ranges.checkPartOrNone(offset, length, buffer.length());
    int seen;
    do {
      seen = (int) REFERENCES.getVolatile(this);
      if (seen == 0) {
        throw new IllegalStateException("the buffer has been released");
      }
    } while (!REFERENCES.compareAndSet(this, seen, seen + LEASE));
    try {
      return domain == null
          ? BackedLease.of(buffer).part(offset, length, this::drop)
          : ((BufferLease) buffer).keptOn(domain, this::drop);
    } catch (Throwable e) {
      Teardown.undo(e, this::drop);
      throw e;
    }
  }

  /** Drops the maker's reference. Doing so again does nothing. */
  public void release() {
    if ((int) REFERENCES.getAndBitwiseAnd(this, ~MAKER) == MAKER) {
      buffer.close();
    }
  }

  private void drop() {
    if ((int) REFERENCES.getAndAdd(this, -LEASE) == LEASE) {
      buffer.close();
    }
  }
}
