package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Collection;
import java.util.List;

/** The one implementation of {@link Grant}. */
public class TrackedGrant extends TrackedKey implements Grant {
  private final KeyResources resources;
  private final String explanation;

  TrackedGrant(
      String reason,
      long iova,
      long length,
      Access access,
      int lkey,
      int rkey,
      KeyResources resources,
      String explanation) {
    super(reason, iova, length, access, lkey, rkey);
    this.resources = resources;
    this.explanation = explanation;
  }

  /** Makes this close with any of {@code entered}, or else closes it. */
  final void closeWith(Collection<? extends Resource> entered) {
    try {
      dependOn(List.copyOf(entered));
    } catch (Throwable e) {
      Teardown.undo(e, this::close);
      throw e;
    }
  }

  @Override
  public String explain() {
    return explanation;
  }

  @Override
  public boolean isIndirect() {
    return resources.hasIndirectKey();
  }

  @Override
  protected String kind() {
    return "Grant";
  }

  @Override
  protected void release() {
    resources.release();
  }
}
