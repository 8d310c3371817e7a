package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/** The backing of a lease of no bytes, which pins nothing and has the key 0. */
public record EmptyBacking(KeyContext context, Node owner, Access grantable) implements Backing {
  @Override
  public @Nullable PinnedRange pinned() {
    return null;
  }

  @Override
  public int lkey() {
    return 0;
  }

  @Override
  public Access grantable(Access access) {
    return grantable;
  }

  @Override
  public boolean givesBackAtOnce() {
    return true;
  }

  @Override
  public void giveBack(int ticket, long length) {}
}
