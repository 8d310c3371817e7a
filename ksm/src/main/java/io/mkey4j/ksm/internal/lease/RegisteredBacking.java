package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;

/** A registration that is there whether or not it is leased. */
public record RegisteredBacking(TrackedRegistration owner, Access grantable) implements Backing {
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

  @Override
  public boolean isAlive() {
    return owner.isOpen();
  }

  @Override
  public Access grantable(Access access) {
    return grantable;
  }

  @Override
  public void giveBack(int ticket, long length) {}
}
