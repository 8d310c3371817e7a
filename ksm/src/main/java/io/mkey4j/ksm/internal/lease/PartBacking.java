package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/** The backing of part of another lease, which it has retained. */
record PartBacking(BackedLease whole, Backing beneath, Runnable afterwards) implements Backing {
  @Override
  public KeyContext context() {
    return beneath.context();
  }

  @Override
  public Resource owner() {
    return beneath.owner();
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
    return beneath.isAlive();
  }

  @Override
  public Access grantable(Access access) {
    return beneath.grantable(access);
  }

  @Override
  public void giveBack(int ticket, long length) {
    whole.release();
    afterwards.run();
  }
}
