package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Hands out registered buffers from arenas that are registered once, and that grow on demand up to
 * {@code pool.max_bytes}. Safe across threads.
 *
 * <p>If the pool's rights let a peer read, each buffer starts as zeros, unless {@code
 * ksm.trust_peers} is {@code yes}. Otherwise it holds whatever its last owner left.
 */
public interface BufferPool extends AutoCloseable {
  /**
   * A pool's options. A bad value throws {@link IllegalArgumentException}. One thread at a time.
   */
  interface Builder {
    /**
     * Its name in statistics, meters and messages, of up to 200 characters. The default is {@code
     * unnamed}.
     */
    Builder name(String name);

    /** The most that the pool pins. The default is {@code pool.max_bytes}. */
    Builder maxBytes(long bytes);

    /**
     * What {@link #build} pins at once, so that no early buffer waits for a registration. The
     * default is 0.
     */
    Builder initialBytes(long bytes);

    /**
     * The NUMA node that its pages prefer. By default they follow the caller's policy, or with none
     * prefer the card's node.
     */
    Builder numaNode(int node);

    /**
     * Takes hugetlb pages of this size, such as 2 MiB or 1 GiB, from those that an administrator
     * has set aside. When they run out, ordinary pages serve, which {@link DomainStats#fallbacks}
     * counts.
     */
    Builder hugetlb(long pageSize);

    /** Lets a peer in only through grants, as {@link KeyDomain#pool(Access, Access)} does. */
    Builder grantOnly(Access grants);

    /** A new pool, which closes with its domain at the latest. */
    BufferPool build();
  }

  /**
   * A buffer of exactly {@code length} bytes, which may be 0, aligned to 64 bytes.
   *
   * @throws IllegalArgumentException if the length is negative
   * @throws RdmaException with {@code LIMIT} if {@code pool.max_bytes} leaves no room, or as {@link
   *     KeyDomain#allocate} fails
   */
  PooledBuffer take(long length);

  /**
   * The same at a multiple of {@code alignment}, as {@code O_DIRECT} needs.
   *
   * @throws IllegalArgumentException unless that is a power of two up to 2 MiB
   */
  PooledBuffer take(long length, int alignment);

  /**
   * As {@link #take(long)} if a buffer is ready and no {@link #takeAsync} is waiting; otherwise
   * null, and the pool makes room in the background, if it can. It never waits.
   *
   * @throws RdmaException with {@code LIMIT} for a length beyond the pool's limit
   */
  @SuppressWarnings("exports") // A caller compiles without JSpecify.
  @Nullable PooledBuffer tryTake(long length);

  /**
   * As {@link #take(long)}, without waiting. A buffer that is ready is complete on return.
   * Otherwise it comes once the pool has grown or others are closed, first come first served;
   * cancelling gives up the place. It fails for lack of room only if it is beyond a limit by
   * itself, or no buffer of this pool is open.
   */
  CompletableFuture<PooledBuffer> takeAsync(long length);

  /** The rights of every buffer. */
  Access access();

  /** Where the keys of its buffers are valid. */
  ProtectionDomain protectionDomain();

  /**
   * Releases the arenas in which no buffer is open, and returns their bytes. A release that is
   * refused is thrown, and tried again each second and by the next call.
   */
  long trim();

  /** A snapshot of the counters. Works after closing too. */
  PoolStats stats();

  /** Releases every arena. Buffers that are still open end, and are logged. Idempotent. */
  @Override
  void close();
}
