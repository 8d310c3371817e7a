package io.mkey4j.mlx5.internal.umr;

import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * The pause before something that failed is tried again: a second, doubling to 64. Any thread may
 * ask; the owner's lock guards the rest.
 */
public final class Backoff {
  private static final long FIRST_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final long LONGEST_NANOS = 64 * FIRST_NANOS;

  private final LongSupplier clock;
  private long nextNanos = FIRST_NANOS;
  private volatile long endsAt;

  /** {@code clock} is like {@link System#nanoTime}. */
  public Backoff(LongSupplier clock) {
    this.clock = clock;
    endsAt = clock.getAsLong();
  }

  public boolean isPausing() {
    return clock.getAsLong() - endsAt < 0;
  }

  public void failed() {
    endsAt = clock.getAsLong() + nextNanos;
    nextNanos = Math.min(2 * nextNanos, LONGEST_NANOS);
  }

  void succeeded() {
    nextNanos = FIRST_NANOS;
  }
}
