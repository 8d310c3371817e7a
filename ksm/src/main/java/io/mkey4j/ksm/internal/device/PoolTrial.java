package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.umr.BindTrial;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.Executor;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The verdict of {@link BindTrial}. Keys are pooled only once it has passed. */
final class PoolTrial extends LoopbackTrial {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private final UmrPoster poster;
  private volatile @Nullable String problem = "the trial of a pooled key has not run";

  PoolTrial(Hca hca, UmrPoster poster, Executor background, LongSupplier clock) {
    super(hca, background, clock);
    this.poster = poster;
  }

  /** Null once a trial has passed. Ask only while the poster has no obstacle. */
  @Nullable String obstacle() {
    runIfDue();
    return problem;
  }

  @Override
  @Nullable Unfinished attempt() {
    KeyLog.key(hca.name(), "trial-bind", 0, BindTrial.LENGTH, 0);
    BindTrial.Failure failure = BindTrial.run(hca.pd(), hca.devx(), poster, this::unqueried);
    if (failure == null) {
      problem = null;
      return null;
    } else if (!failure.wrongAnswer()) {
      String why = "the trial of a pooled key could not be finished: " + failure.why();
      problem = why;
      return new Unfinished(why, failure.cause());
    }
    String verdict = "the trial of a pooled key failed: " + failure.why();
    problem = verdict;
    poster.close(verdict);
    if (failure.cause() != null) {
      KeyLog.refused(hca.name(), failure.cause());
    }
    return null;
  }

  @Override
  void givenUp() {
    poster.close(requireNonNull(problem));
  }

  private void unqueried(RdmaException refusal) {
    if (hca.isNews("unqueried")) {
      LOG.info(
          "on {} the trial of a pooled key only moves bytes, and mkey4j selftest proves the rest:"
              + " {}",
          hca.name(),
          refusal.getMessage());
    }
  }
}
