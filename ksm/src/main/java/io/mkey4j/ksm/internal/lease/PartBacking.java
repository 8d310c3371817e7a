package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/**
 * The backing of a lease on bytes of another lease.
 *
 * @param beneath has the keys: the whole's own backing, or a registration on another domain
 * @param end is run in place of giving bytes back
 */
record PartBacking(BackedLease whole, Backing beneath, Node owner, Runnable end)
    implements Backing {
  @Override
  public KeyContext context() {
    return beneath.context();
  }

  @Override
  public @Nullable PinnedRange pinned() {
    return beneath.pinned();
  }

  @Override
  public int lkey() {
    return beneath.lkey();
  }

  @Override
  public boolean isAlive() {
    return owner.isOpen() && beneath.isAlive();
  }

  @Override
  public Access grantable(Access access) {
    return beneath.grantable(access);
  }

  // The last part gives the whole back too.
  @Override
  public boolean givesBackAtOnce() {
    return !(owner instanceof Loan) && whole.keysIfAny() == null && beneath.givesBackAtOnce();
  }

  @Override
  public void giveBack(int ticket, long length) {
    end.run();
  }
}
