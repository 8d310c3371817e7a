package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;

/**
 * The use of a cached key. Its rkey has exactly the remote rights asked, but may reach the rest of
 * a cached range that was registered with them. It ends early if its domain is closed, or the
 * {@link OwnedMemory} whose key it shares. Safe across threads.
 *
 * <p>A pool or a file can give an empty lease. It pins nothing; its iova, lkey and rkey are 0, its
 * {@link #remote} key is {@link io.mkey4j.verbs.RemoteKey#empty}, and its grant is empty too.
 */
public interface Lease extends MemoryKey, AutoCloseable {
  /**
   * A key to exactly this lease's bytes, as {@link Registration#grant} makes. It closes with the
   * lease at the latest.
   *
   * @throws IllegalArgumentException if the rights are more than the lease has
   */
  default Grant grant(Access access) {
    return grant(0, length(), access);
  }

  /**
   * The same for part of the lease.
   *
   * @throws IllegalArgumentException if the part is empty or out of range, or the rights are more
   *     than the lease has
   */
  default Grant grant(long offset, long length, Access access) {
    throw new UnsupportedOperationException(getClass().getName() + " does not implement grant");
  }

  /** Closes its grants, and gives the key back. Idempotent, from any thread. */
  @Override
  void close();
}
