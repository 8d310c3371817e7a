package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.CompletableFuture;

/**
 * The keys given to one client or request. They all end when the scope closes, or when its deadline
 * passes unrenewed, so a peer that dies or stalls keeps nothing. Safe across threads.
 */
public interface GrantScope extends AutoCloseable {
  /**
   * A key like {@link Lease#grant(Access)}'s, which also ends with this scope. The lease may be of
   * any domain.
   *
   * @throws IllegalStateException if the scope has ended
   * @throws RdmaException with {@code LIMIT} if it has as many open keys or bytes as it may
   */
  default Grant grant(Lease lease, Access access) {
    return grant(lease, 0, requireNonNull(lease, "lease").length(), access);
  }

  /** The same for part of a lease. */
  Grant grant(Lease lease, long offset, long length, Access access);

  /**
   * As {@link #grant(Lease, Access)}, without waiting. A key that comes after a cancel is closed.
   */
  default CompletableFuture<Grant> grantAsync(Lease lease, Access access) {
    return grantAsync(lease, 0, requireNonNull(lease, "lease").length(), access);
  }

  /** The same for part of a lease. */
  CompletableFuture<Grant> grantAsync(Lease lease, long offset, long length, Access access);

  /** The same for part of a registration. */
  CompletableFuture<Grant> grantAsync(
      Registration registration, long offset, long length, Access access);

  /** As {@link #grant(Lease, Access)}, for a registration. */
  default Grant grant(Registration registration, Access access) {
    return grant(registration, 0, requireNonNull(registration, "registration").length(), access);
  }

  /** The same for part of a registration. */
  Grant grant(Registration registration, long offset, long length, Access access);

  /**
   * Closes something when the scope ends, after its keys and newest first: a client's buffers,
   * connection or socket. The keys of a lease or registration become the scope's own, and count
   * against its limits. A registration therefore closes with them.
   *
   * <p>The scope forgets a lease, key, pool, scope or domain that has been closed. It refers to
   * anything else until it ends. If this throws, {@code resource} has been closed.
   *
   * @throws IllegalStateException if the scope has ended
   * @throws RdmaException with {@code LIMIT} if its keys or bytes do not fit
   */
  <T extends AutoCloseable> T own(T resource);

  /**
   * Moves the deadline to the scope's timeout from now.
   *
   * @throws IllegalStateException if the scope has ended
   */
  void renew();

  /** False once it is closed, or its deadline has passed. */
  boolean isOpen();

  /** Whether it was the deadline that ended it. */
  boolean hasExpired();

  /**
   * Completes once its keys are dead and what it owned is closed. That is in the first call of
   * {@link #close}, or else on one of the domain's threads.
   */
  CompletableFuture<Void> whenEnded();

  /**
   * Revokes its keys, with one wait for the card where they are pooled. If it was open, this thread
   * then closes what it owns. Idempotent: a later call waits for the keys alone.
   */
  @Override
  void close();

  /** Ends the scope without waiting, and returns {@link #whenEnded}. */
  CompletableFuture<Void> closeAsync();
}
