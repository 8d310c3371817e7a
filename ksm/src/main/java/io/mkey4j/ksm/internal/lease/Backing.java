package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/** What lies beneath a lease: registered memory, and the way to give it back. */
public interface Backing {
  /** The ticket of a lease whose backing needs none. */
  int NO_TICKET = -1;

  KeyContext context();

  /** What would release the memory even under a lease. The lease's keys close before it. */
  Resource owner();

  /** Null if there are no bytes. */
  @Nullable PinnedRange pinned();

  int lkey();

  /** Whether the memory is still registered. */
  boolean isAlive();

  /** The most that a grant may allow, on a lease with these rights. */
  default Access grantable(Access access) {
    return access;
  }

  /**
   * Told that a lease has been closed, when {@link #giveBack} may come later than the return of its
   * {@code close}. It may be told more than once.
   */
  default void leaseClosed() {}

  /** Called once for each lease, when no key and no request reaches its bytes. */
  void giveBack(int ticket, long length);

  /** Called by each later close, if {@link #giveBack} threw. */
  default void giveBackAgain() {}
}
