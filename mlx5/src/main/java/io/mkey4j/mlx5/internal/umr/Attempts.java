package io.mkey4j.mlx5.internal.umr;

import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;

/**
 * Runs something that may wait seconds for a card that does not answer. Callers wait for the first
 * attempt. Each later one runs in the background, one at a time, and nobody waits for it.
 */
public final class Attempts {
  private final BooleanSupplier due;
  private final Runnable attempt;
  private final Executor background;
  private final Lock lock = new ReentrantLock();
  private final AtomicBoolean handedOn = new AtomicBoolean();
  private volatile boolean ranBefore;

  /** Any thread may ask {@code due}, which must not lock. */
  public Attempts(BooleanSupplier due, Runnable attempt, Executor background) {
    this.due = due;
    this.attempt = attempt;
    this.background = background;
  }

  public void startIfDue() {
    if (!ranBefore) {
      runFirst();
    } else if (due.getAsBoolean() && handedOn.compareAndSet(false, true)) {
      try {
        background.execute(this::repeat);
      } catch (OutOfMemoryError noRoom) {
        // The next caller tries again.
        handedOn.set(false);
      }
    }
  }

  private void repeat() {
    try {
      if (due.getAsBoolean()) {
        attempt.run();
      }
    } finally {
      handedOn.set(false);
    }
  }

  private void runFirst() {
    lock.lock();
    try {
      if (!ranBefore && due.getAsBoolean()) {
        attempt.run();
      }
      ranBefore = true;
    } finally {
      lock.unlock();
    }
  }
}
