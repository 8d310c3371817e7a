package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import org.jspecify.annotations.Nullable;

/** A registration as its domain tracks it. */
public final class TrackedRegistration extends KeySource {

  private static final int PREFETCH_STEP = 1 << 30;
  private static final int PREFETCH_ATTEMPTS = 100;

  private final RecordedPlan plan;
  private final int lkey;
  private final int rkey;
  private final Runnable afterwards;
  private volatile Reaper.@Nullable Watch watch;

  // It keeps the memory's owner reachable, so it is dropped on release.
  private volatile @Nullable RegistrationSpec spec;

  TrackedRegistration(
      KeyContext context, RegistrationSpec spec, Registrar.Outcome outcome, Runnable afterwards) {
    super(
        context,
        spec.reason(),
        outcome.pinned(),
        spec.address(),
        spec.length(),
        spec.access(),
        spec.grantOnly() == null ? spec.access() : spec.access().plus(spec.grantOnly()));
    this.plan = outcome.plan();
    this.lkey = outcome.pinned().lkey();
    this.rkey = outcome.pinned().rkey();
    this.afterwards = afterwards;
    this.spec = spec;
  }

  @Override
  public long iova() {
    return pinned().iova();
  }

  public int lkey() {
    checkOpen();
    return lkey;
  }

  int rkey() {
    checkOpen();
    checkRemote(access());
    return rkey;
  }

  /** One that the application has no handle of is not its to close. */
  @Override
  public boolean isVisible() {
    return watch != null;
  }

  public RecordedPlan plan() {
    return plan;
  }

  void reportWhenDropped(Object handle) {
    Throwable site = Leaks.site(context.recordsLeakSites());
    Reaper.Watch started =
        Reaper.watch(
            handle,
            () -> {
              if (tryEnter()) {
                try {
                  Leaks.keep(this);
                  Leaks.report(this, context.domain(), site);
                } finally {
                  exit();
                }
              }
            });
    watch = started;
    // An owner may have closed this before there was a watch to cancel.
    if (!isOpen()) {
      started.cancel();
    }
  }

  void prefetch(long offset, long length) {
    Ranges.checkPart(offset, length, length());
    enter();
    try {
      for (long done = 0; isOnDemand() && done < length; done += PREFETCH_STEP) {
        prefetchStep(iova() + offset + done, (int) Math.min(length - done, PREFETCH_STEP));
      }
    } finally {
      exit();
    }
  }

  @Override
  RegistrationSpec spec() {
    return requireNonNull(spec);
  }

  @Override
  protected void deallocate() {
    Reaper.Watch leak = watch;
    if (leak != null) {
      leak.cancel();
    }
    context.registrar().release(pinned());
    // Only now: a key that could not be released still reaches the pages.
    afterwards.run();
    spec = null;
    Leaks.forget(this);
  }

  @Override
  public String toString() {
    return describe("Registration");
  }

  // EAGAIN means that the kernel was moving the pages just then.
  private void prefetchStep(long iova, int length) {
    for (int attempt = 1; ; attempt++) {
      try {
        context.hca().pd().prefetch(lkey, iova, length, access().includes(Access.LOCAL_WRITE));
        return;
      } catch (RdmaException e) {
        if (e.errno() != LibcAbi.EAGAIN || attempt == PREFETCH_ATTEMPTS) {
          throw e;
        }
      }
    }
  }
}
