package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;

/**
 * Hands out keys without registering again. Safe across threads.
 *
 * <p>With {@code cache.policy=known}, the default, an idle entry is kept only for memory from
 * {@link KeyDomain#allocate} or {@link KeyDomain#map} and for {@link #attach}ed ranges. Any other
 * range is shared while it is leased, and released with its last lease. With {@code manual} every
 * range is kept, and the caller must {@link #invalidate} it before freeing it. With {@code watched}
 * the kernel reports when other memory goes, so that can be kept too.
 */
public interface RegistrationCache extends ObservableCache {
  /** An allocator's promise that a range keeps its pages. */
  interface Attachment extends AutoCloseable {
    /** Ends the promise and invalidates the range. Call it before freeing. Idempotent. */
    @Override
    void close();
  }

  /**
   * A key for the range, which the caller keeps mapped until the lease is closed.
   *
   * @throws RdmaException if it must be registered and that fails even after evicting
   */
  Lease acquire(long address, long length, Access access);

  /**
   * As {@link #acquire(long, long, Access)}, without waiting. A hit is complete on return. A lease
   * that comes after a cancel is closed, and the range may be freed once the cancel has returned.
   */
  CompletableFuture<Lease> acquireAsync(long address, long length, Access access);

  /** A key for a direct buffer from its position to its limit. The lease keeps it reachable. */
  Lease acquire(ByteBuffer buffer, Access access);

  /**
   * Slots for one send queue, which find keys faster than {@link #acquire} and with no object.
   *
   * @param depth the slots are numbered from 0 up to this, which is from 1 to 1,048,576
   * @throws IllegalArgumentException if {@code access} has a remote right: a peer's key needs a
   *     lease
   */
  KeySlots slots(int depth, Access access);

  /**
   * Promises that the range keeps its pages until the result is closed, so that entries within it
   * may be kept. Staying mapped is not enough: an allocator that purges free pages, as jemalloc and
   * glibc's malloc do with {@code MADV_DONTNEED}, must {@link #invalidate} them first. Unless it is
   * larger than {@code cache.max_bytes}, it is also registered at once with {@code access}, as an
   * ordinary entry.
   */
  Attachment attach(long address, long length, Access access);

  /**
   * Attaches a direct buffer from its position to its limit, and keeps it reachable until the
   * result or the domain is closed. Nothing else may free it meanwhile, such as its pool or its
   * arena.
   *
   * @throws IllegalArgumentException as {@link Request#of(ByteBuffer, Access)} does
   */
  Attachment attach(ByteBuffer buffer, Access access);

  /**
   * Forgets every entry that overlaps the range. Idle ones are released before this returns, also
   * those that another thread was already releasing; the others when their last lease closes.
   */
  void invalidate(long address, long length);

  /** Releases every idle entry before it returns, and the others when their last lease closes. */
  void flush();
}
