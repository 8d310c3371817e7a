package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.umr.Attempts;
import io.mkey4j.mlx5.internal.umr.Backoff;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * When a trial that moves bytes runs. One that could not be finished is repeated in the background,
 * when it is next wanted after a pause, and given up after a few rounds. A shortage and a link that
 * is down use up no round, since they pass.
 *
 * <p>Callers wait for the first run, so a trial evicts nothing.
 */
abstract class LoopbackTrial {
  static final int ROUNDS = 4;

  /** Why a run gave no verdict. */
  record Unfinished(String why, @Nullable RdmaException cause) {}

  final Hca hca;
  private final Attempts attempts;
  private final Backoff backoff;

  private volatile boolean over;

  private final AtomicInteger rounds = new AtomicInteger();

  LoopbackTrial(Hca hca, Executor background, LongSupplier clock) {
    this.hca = hca;
    this.attempts = new Attempts(this::isDue, this::run, background);
    this.backoff = new Backoff(clock);
  }

  /** Runs the trial once. Null if that gave a verdict, which is final. */
  abstract @Nullable Unfinished attempt();

  /** No run follows the one that has just ended. */
  void givenUp() {}

  final void runIfDue() {
    attempts.startIfDue();
  }

  private boolean isDue() {
    return !over && !backoff.isPausing();
  }

  private void run() {
    Unfinished unfinished = attempt();
    if (unfinished == null) {
      over = true;
    } else {
      putOff(unfinished);
    }
  }

  private void putOff(Unfinished unfinished) {
    backoff.failed();
    RdmaException cause = unfinished.cause();
    if (cause != null) {
      KeyLog.refused(hca.name(), cause);
    }
    if ((cause != null && cause.isShortage())
        || Thread.currentThread().isInterrupted()
        || !hasLink()) {
      return;
    }
    int round = rounds.incrementAndGet();
    if (round == 1) {
      hca.fellBack(Fallback.UNFINISHED_TRIAL, unfinished.why());
    } else {
      hca.counters().fellBack(Fallback.UNFINISHED_TRIAL);
    }
    if (round == ROUNDS) {
      over = true;
      givenUp();
    }
  }

  private boolean hasLink() {
    try {
      return !hca.pd().activePorts().isEmpty();
    } catch (RdmaException noAnswer) {
      return false;
    }
  }
}
