package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/** What lies beneath a lease: registered memory, and the way to give it back. */
public interface Backing {
  /** The ticket of a lease whose backing needs none. */
  int NO_TICKET = -1;

  KeyContext context();

  /** What would release the memory even under a lease. The lease's keys are its children. */
  Node owner();

  /** Null if there are no bytes. */
  @Nullable PinnedRange pinned();

  int lkey();

  /** Whether the memory is still registered. */
  default boolean isAlive() {
    return owner().isOpen();
  }

  /** The most that a grant may allow, on a lease with these rights. */
  default Access grantable(Access access) {
    return access;
  }

  /** The lease whose bytes these are, which a request must keep too; null if there is none. */
  default @Nullable BackedLease whole() {
    return null;
  }

  /**
   * Told that a lease has been closed, when {@link #giveBack} may come later than the return of its
   * {@code close}. It may be told more than once.
   */
  default void leaseClosed() {}

  /**
   * Called once for each lease, when no key and no request reaches its bytes. It throws if that
   * ends a registration, and its release is refused.
   */
  void giveBack(int ticket, long length);

  /** Whether {@link #giveBack} would not wait now. */
  default boolean givesBackAtOnce() {
    return false;
  }

  /** Repeats that release, and throws as before. */
  default void retryRelease() {}
}
