package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.GrantKeys;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.ScratchRegion;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Whether a device has indirect keys. A pass and a refusal are final; a trial that met a shortage
 * is run again whenever they are wanted.
 *
 * <p>The lock is held over a trial, so a trial evicts nothing.
 */
final class KsmTrial {
  /** What a pass gives. */
  record Proof(
      Devx devx,
      ReuseGuard guard,
      @Nullable KeyPool pool,
      @Nullable String whyNoKlm,
      ChildRights childRights) {}

  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private final Lock lock = new ReentrantLock();
  private final Hca hca;
  private final Ternary wanted;
  private final GrantKeys grants;
  private volatile @Nullable Proof proof;
  private volatile String problem;
  private volatile boolean decided;

  KsmTrial(Hca hca, SettingValues settings) {
    this.hca = hca;
    wanted = settings.get(CoreSettings.DEVX);
    grants = settings.get(CoreSettings.GRANTS);
    decided = wanted == Ternary.NO;
    problem = decided ? "mlx5.devx is no" : "";
  }

  /** Null unless a trial has passed. */
  @Nullable Proof proof() {
    return proof;
  }

  /** Empty once a trial has passed. */
  String problem() {
    return problem;
  }

  /** Throws if it fails and {@code mlx5.devx} is {@code yes}. */
  void runIfUndecided() {
    if (!decided) {
      run();
    }
  }

  private void run() {
    lock.lock();
    try {
      if (decided) {
        return;
      }
      try {
        KeyLog.key(hca.name(), "trial-key", 0, ScratchRegion.LENGTH, 0);
        proof = proofOf(Devx.prove(hca.pd(), hca.leftovers::release));
        problem = "";
        decided = true;
      } catch (RdmaException e) {
        failed(e);
      }
    } finally {
      lock.unlock();
    }
  }

  private Proof proofOf(Devx devx) {
    ReuseGuard guard = new ReuseGuard(hca.pd(), devx);
    return new Proof(
        devx,
        guard,
        grants == GrantKeys.CREATED ? null : new KeyPool(hca, guard, grants == GrantKeys.AUTO),
        flaw("a trial KLM key", devx.listRefusal(), "each grant is a registration of its own"),
        new ChildRights(hca, devx, hca.reruns(), System::nanoTime));
  }

  private void failed(RdmaException e) {
    hca.pd().loss().check();
    String why =
        e.getMessage() + (e.isShortage() ? "; the trial is repeated when KSM is next wanted" : "");
    if (wanted == Ternary.YES) {
      throw e.isShortage()
          ? Errno.explained(
              e,
              e.reason(),
              "mlx5.devx is yes, but "
                  + hca.name()
                  + " has no room for its trial: "
                  + e.getMessage())
          : Errno.explained(
              e,
              RdmaException.Reason.UNSUPPORTED,
              "mlx5.devx is yes, but " + hca.name() + " has no KSM: " + why);
    }
    problem = why;
    decided = !e.isShortage();
    if (hca.isNews(why)) {
      LOG.info("{} works without indirect keys: {}", hca.name(), why);
    }
  }

  private @Nullable String flaw(String trial, @Nullable RdmaException refusal, String fallback) {
    if (refusal == null) {
      return null;
    }
    String why = trial + " failed: " + refusal.getMessage();
    hca.warnOnce(fallback, why);
    return why;
  }
}
