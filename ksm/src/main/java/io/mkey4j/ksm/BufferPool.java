package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;

/**
 * Hands out registered buffers from arenas that are registered once, and that grow on demand up to
 * {@code pool.max_bytes}. Safe across threads.
 *
 * <p>If the pool's rights let a peer read, each buffer starts as zeros, unless {@code
 * ksm.trust_peers} is {@code yes}. Otherwise it holds whatever its last owner left.
 */
public interface BufferPool extends AutoCloseable {
  /**
   * A buffer of exactly {@code length} bytes, which may be 0, aligned to 64 bytes.
   *
   * @throws IllegalArgumentException if the length is negative
   * @throws RdmaException with {@code LIMIT} if {@code pool.max_bytes} leaves no room, or as {@link
   *     KeyDomain#allocate} fails
   */
  PooledBuffer take(long length);

  /** The rights of every buffer. */
  Access access();

  /** Releases the arenas in which no buffer is open, and returns their bytes. */
  long trim();

  /** A snapshot of the counters. Works after closing too. */
  PoolStats stats();

  /** Releases every arena. Buffers that are still open end, and are logged. Idempotent. */
  @Override
  void close();
}
