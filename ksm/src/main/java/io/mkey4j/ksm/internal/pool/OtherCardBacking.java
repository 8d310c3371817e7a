package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;

/** An arena's registration on another domain, which is there whether or not it is leased. */
record OtherCardBacking(TrackedRegistration owner, Access grantable) implements Backing {
  @Override
  public KeyContext context() {
    return owner.context();
  }

  @Override
  public PinnedRange pinned() {
    return owner.pinned();
  }

  @Override
  public int lkey() {
    return owner.lkey();
  }

  // The registration closes a moment after the loss is known.
  @Override
  public boolean isAlive() {
    return owner.isOpen() && !context().hca().pd().loss().isKnown();
  }

  @Override
  public Access grantable(Access access) {
    return grantable;
  }

  @Override
  public void giveBack(int ticket, long length) {}
}
