package io.mkey4j.ksm.internal.device;

import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.LocalChildTrial;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.Executor;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Whether a key may have remote rights that its regions lack. It is taken to, as a window may
 * (ibv_bind_mw(3)), unless {@link LocalChildTrial} shows otherwise.
 */
final class ChildRights extends LoopbackTrial {
  private final Devx devx;
  private volatile @Nullable String problem;

  ChildRights(Hca hca, Devx devx, Executor background, LongSupplier clock) {
    super(hca, background, clock);
    this.devx = devx;
  }

  /** Null unless the card has refused. */
  @Nullable String obstacle() {
    runIfDue();
    return problem;
  }

  @Override
  @Nullable Unfinished attempt() {
    RdmaException refusal;
    try {
      refusal = LocalChildTrial.run(hca.pd(), devx);
    } catch (RdmaException e) {
      return new Unfinished(
          "the trial of a key over a local region could not be finished: " + e.getMessage(), e);
    }
    if (refusal != null) {
      String why = "a trial key over a local region failed: " + refusal.getMessage();
      problem = why;
      hca.warnOnce("chunks have remote keys of their own", why);
    }
    return null;
  }
}
