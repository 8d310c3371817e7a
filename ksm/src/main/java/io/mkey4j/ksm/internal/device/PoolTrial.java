package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.umr.Backoff;
import io.mkey4j.mlx5.internal.umr.BindTrial;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * When {@link BindTrial} runs, and its verdict. A pass and a wrong answer of the card are final;
 * anything else, such as a shortage or a link that is down, is tried again after a pause.
 *
 * <p>The lock is held over a trial, so a trial evicts nothing. Threads wait for the first one, and
 * go on without pooled keys during a later one.
 */
final class PoolTrial {
  private final Lock lock = new ReentrantLock();
  private final Hca hca;
  private final UmrPoster poster;
  private final Backoff backoff;
  private volatile @Nullable String problem;
  private volatile boolean decided;
  private volatile boolean running;

  PoolTrial(Hca hca, UmrPoster poster, LongSupplier clock) {
    this.hca = hca;
    this.poster = poster;
    this.backoff = new Backoff(clock);
  }

  /** Null once a trial has passed. Ask only while the poster has no obstacle. */
  @Nullable String obstacle() {
    if (!decided && (problem == null || !(running || backoff.isPausing()))) {
      runIfDue();
    }
    return problem;
  }

  private void runIfDue() {
    lock.lock();
    try {
      if (decided || backoff.isPausing()) {
        return;
      }
      running = true;
      try {
        KeyLog.key(hca.name(), "trial-bind", 0, BindTrial.LENGTH, 0);
        record(BindTrial.run(hca.pd(), hca.devx(), poster));
      } finally {
        running = false;
      }
    } finally {
      lock.unlock();
    }
  }

  private void record(BindTrial.@Nullable Failure failure) {
    if (failure == null) {
      problem = null;
      decided = true;
      return;
    }
    if (failure.wrongAnswer()) {
      String verdict = "the trial of a pooled key failed: " + failure.why();
      problem = verdict;
      decided = true;
      poster.close(verdict);
    } else {
      problem = "the trial of a pooled key could not be finished: " + failure.why();
      backoff.failed();
    }
    if (failure.cause() != null) {
      KeyLog.refused(hca.name(), failure.cause());
    }
  }
}
