package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.LocalChildTrial;
import io.mkey4j.mlx5.internal.umr.Backoff;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Whether a key may have remote rights that its regions lack. It is taken to, as a window may
 * (ibv_bind_mw(3)), until {@link LocalChildTrial} has been finished. One that was not, as on a link
 * that is down, is repeated after a pause.
 */
final class ChildRights {
  private final Hca hca;
  private final Devx devx;
  private final Backoff backoff;
  private final AtomicBoolean running = new AtomicBoolean();
  private volatile boolean decided;
  private volatile @Nullable String problem;

  ChildRights(Hca hca, Devx devx, LongSupplier clock) {
    this.hca = hca;
    this.devx = devx;
    this.backoff = new Backoff(clock);
  }

  /**
   * Null unless the card has refused. It runs the trial when that is due, and never waits for
   * another thread's.
   */
  @Nullable String obstacle() {
    if (!decided && !backoff.isPausing() && running.compareAndSet(false, true)) {
      try {
        run();
      } finally {
        running.set(false);
      }
    }
    return problem;
  }

  private void run() {
    RdmaException refusal;
    try {
      refusal = LocalChildTrial.run(hca.pd(), devx);
    } catch (RdmaException unfinished) {
      KeyLog.refused(hca.name(), unfinished);
      backoff.failed();
      return;
    }
    if (refusal != null) {
      String why = "a trial key over a local region failed: " + refusal.getMessage();
      problem = why;
      hca.warnOnce("chunks have remote keys of their own", why);
    }
    decided = true;
  }
}
