package io.mkey4j.spark;

import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/** Waits briefly for memory that another batch is about to give back. */
final class Room {
  private static final long MOST_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
  private static final long FIRST_PAUSE_NANOS = TimeUnit.MICROSECONDS.toNanos(500);

  private Room() {}

  /**
   * Repeats an attempt that is refused for a limit, while others hold what it needs. It throws the
   * last refusal.
   */
  static <T> T await(Supplier<T> attempt, BooleanSupplier othersHoldSome) {
    long start = System.nanoTime();
    for (long pause = FIRST_PAUSE_NANOS; ; pause += pause / 2) {
      // First, since they may give it back just after the refusal.
      boolean held = othersHoldSome.getAsBoolean();
      try {
        return attempt.get();
      } catch (RdmaException e) {
        if ((e.reason() != RdmaException.Reason.LIMIT && !e.isShortage())
            || !(held || othersHoldSome.getAsBoolean())
            || System.nanoTime() - start > MOST_NANOS) {
          throw e;
        }
      }
      LockSupport.parkNanos(pause);
    }
  }
}
