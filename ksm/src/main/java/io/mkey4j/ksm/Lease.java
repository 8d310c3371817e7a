package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/**
 * The use of registered bytes: a pooled buffer, a block of a file or a range from a cache. It ends
 * early if its domain is closed, or the pool or {@link OwnedMemory} that it lies in. Safe across
 * threads. Leases come from this library; applications do not implement it.
 *
 * <p>A key for a peer reaches exactly these bytes with exactly these rights. It is made when first
 * asked for, and is dead when {@link #close} returns. Only {@code ksm.trust_peers=yes} widens it.
 *
 * <p>A pool or a file can give an empty lease. It pins nothing; its iova, lkey and rkey are 0, its
 * {@link #remote} key is {@link RemoteKey#empty}, and its grant is empty too.
 */
public interface Lease extends MemoryKey, AutoCloseable {
  /**
   * The {@link #remote} key of each lease, in order. Where keys are pooled, they share one wait for
   * the card.
   */
  static List<RemoteKey> remoteAll(List<? extends Lease> leases) {
    requireNonNull(leases, "leases");
    return BackedLease.remoteAll(leases);
  }

  /** Closes each lease, going on past a failure. Where keys are pooled, they share one wait. */
  static void closeAll(Collection<? extends Lease> leases) {
    requireNonNull(leases, "leases");
    BackedLease.closeAll(leases);
  }

  /**
   * The key to send to a peer, the same on each call. Its iova is random, so that a guess or a late
   * request misses.
   *
   * @throws IllegalStateException if the lease has no remote right
   * @throws RdmaException if the device refuses the key
   */
  @Override
  RemoteKey remote();

  /**
   * As {@link #remote}, without waiting. A key that exists already is complete on return, and any
   * other completes on a thread of the domain. The key is the lease's even if this is cancelled.
   */
  CompletableFuture<RemoteKey> remoteAsync();

  /**
   * The same for the caller's event loop, on which the future completes. A pooled key is then
   * posted and polled for in tasks of that loop, with no other thread, and all that one task asks
   * for shares a doorbell.
   *
   * @param loop queues its tasks, and runs none within {@code execute}
   */
  CompletableFuture<RemoteKey> remoteAsync(Executor loop);

  /**
   * A second key like {@link #remote}'s, for code that pairs it with {@link #iova}. Its address is
   * not random.
   */
  @Override
  int rkey();

  /**
   * Another key like {@link #remote}'s, which can be closed before the lease.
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
  Grant grant(long offset, long length, Access access);

  /**
   * As {@link #grant(Access)}, on a thread of the domain. A grant that comes after a cancel is
   * closed.
   */
  CompletableFuture<Grant> grantAsync(Access access);

  /**
   * Revokes its keys, and then gives the bytes back; under a {@link Connection}'s request, once
   * that has ended. If a key cannot be revoked this throws, and nobody else gets the bytes until
   * that succeeds: it is tried again each second, and by the next call. Idempotent, from any
   * thread.
   */
  @Override
  void close();

  /**
   * As {@link #close}, without waiting. The lease is closed on return. The result completes once no
   * peer can reach the bytes, and only then are they reused; keep your own memory until then, and
   * until your own requests on it have completed. Cancelling it stops nothing.
   */
  CompletableFuture<Void> closeAsync();

  /** The same in tasks of the caller's event loop, as for {@link #remoteAsync(Executor)}. */
  CompletableFuture<Void> closeAsync(Executor loop);
}
