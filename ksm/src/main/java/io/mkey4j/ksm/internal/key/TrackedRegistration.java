package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** A registration as its domain tracks it. */
public class TrackedRegistration extends TrackedKey {

  private static final int PREFETCH_STEP = 1 << 30;
  private static final int PREFETCH_ATTEMPTS = 100;

  private final KeyContext context;
  private final PinnedRange pinned;
  private final RecordedPlan plan;
  private Reaper.@Nullable Watch watch;
  private volatile boolean abandoned;

  // It keeps the memory's owner reachable, so it is dropped on release.
  private @Nullable RegistrationSpec spec;

  public TrackedRegistration(KeyContext context, RegistrationSpec spec, Registrar.Outcome outcome) {
    super(
        spec.reason(),
        spec.iova(),
        spec.length(),
        spec.access(),
        outcome.pinned().lkey(),
        outcome.pinned().rkey());
    this.context = context;
    this.pinned = outcome.pinned();
    this.plan = outcome.plan();
    this.spec = spec;
  }

  boolean belongsTo(Resource domain) {
    return context.domain().equals(domain);
  }

  public KeyContext context() {
    return context;
  }

  public PinnedRange pinned() {
    return pinned;
  }

  public RecordedPlan plan() {
    return plan;
  }

  void reportWhenDropped(Object handle) {
    Throwable site = Leaks.site(context.recordsLeakSites());
    watch =
        Reaper.watch(
            handle,
            () -> {
              if (tryEnter()) {
                try {
                  abandon();
                  Leaks.report(this, context.domain(), site);
                } finally {
                  exit();
                }
              }
            });
  }

  private void abandon() {
    abandoned = true;
    Leaks.keep(this);
  }

  void prefetch(long offset, long length) {
    Ranges.checkPart(offset, length, length());
    enter();
    try {
      for (long done = 0; requireNonNull(spec).onDemand() && done < length; done += PREFETCH_STEP) {
        prefetchStep(iova() + offset + done, (int) Math.min(length - done, PREFETCH_STEP));
      }
    } finally {
      exit();
    }
  }

  TrackedGrant exact(Function<ExactKeys, ExactKeys.Pending> maker) {
    return whileOpen(() -> maker.apply(new ExactKeys(derivedKeys(), this)).await());
  }

  /** The caller has entered this. */
  DerivedKeys derivedKeys() {
    Access grantOnly = requireNonNull(spec).grantOnly();
    return new DerivedKeys(
        context, spec, pinned, grantOnly == null ? access() : access().plus(grantOnly));
  }

  @Override
  protected String kind() {
    return "Registration";
  }

  @Override
  protected void release() {
    if (watch != null) {
      watch.cancel();
    }
    try {
      context.registrar().release(pinned);
    } catch (Throwable e) {
      abandon();
      throw e;
    }
    spec = null;
    if (abandoned) {
      Leaks.forget(this);
    }
  }

  <T extends TrackedGrant> T derive(Function<DerivedKeys, T> maker) {
    return whileOpen(
        () -> {
          T key = maker.apply(derivedKeys());
          key.closeWith(List.of(this));
          return key;
        });
  }

  // EAGAIN means that the kernel was moving the pages just then.
  private void prefetchStep(long iova, int length) {
    for (int attempt = 1; ; attempt++) {
      try {
        context
            .hca()
            .pd()
            .prefetch(pinned.lkey(), iova, length, access().includes(Access.LOCAL_WRITE));
        return;
      } catch (RdmaException e) {
        if (e.errno() != LibcAbi.EAGAIN || attempt == PREFETCH_ATTEMPTS) {
          throw e;
        }
      }
    }
  }
}
