package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.DomainCounters;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Collection;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link Grant}. */
public class TrackedGrant extends TrackedKey implements Grant, LocalKey {
  private final KeyResources resources;
  private final String explanation;
  private boolean forPeerAlone;
  private volatile DomainCounters.@Nullable Stopwatch revocations;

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

  /** A key that reaches nothing. */
  public static TrackedGrant empty(KeyContext context, Access access) {
    return new TrackedGrant(
        "empty",
        0,
        0,
        access,
        0,
        0,
        new KeyResources(context.hca()),
        "no key at all, because there are no bytes");
  }

  /** Withholds the lkey. It comes before anyone else sees this. */
  final TrackedGrant forPeerAlone() {
    forPeerAlone = true;
    return this;
  }

  final TrackedGrant timingRevocation(DomainCounters.Stopwatch stopwatch) {
    revocations = stopwatch;
    return this;
  }

  final KeyResources resources() {
    return resources;
  }

  /** Makes this close with any of {@code entered}, or else closes it. */
  public final void closeWith(Collection<? extends Resource> entered) {
    try {
      dependOn(List.copyOf(entered));
    } catch (Throwable e) {
      Teardown.undo(e, this::close);
      throw e;
    }
  }

  // libmlx5 may copy a small receive to the iova with the CPU, and a random one is not mapped.
  @Override
  public int lkey() {
    if (forPeerAlone) {
      throw new IllegalStateException(
          this + " is for the peer alone: use the lkey of its registration or lease");
    }
    return super.lkey();
  }

  @Override
  public Pd pd() {
    return resources.pd();
  }

  @Override
  public void beginClose() {
    markClosed();
    resources.beginRelease();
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
    long start = System.nanoTime();
    resources.release();
    DomainCounters.Stopwatch stopwatch = revocations;
    if (stopwatch != null) {
      stopwatch.endedSince(start);
    }
  }
}
