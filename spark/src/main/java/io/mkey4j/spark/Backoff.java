package io.mkey4j.spark;

import java.time.Duration;

/** A pause of one timeout after a failure, which doubles with each in a row. */
final class Backoff {
  private static final int MAX_DOUBLINGS = 5;

  private final long firstNanos;
  private int failures;
  private volatile long end;

  Backoff(Duration timeout) {
    firstNanos = timeout.toNanos();
    end = System.nanoTime() - (firstNanos << MAX_DOUBLINGS);
  }

  void failed() {
    end = System.nanoTime() + (firstNanos << failures);
    failures = Math.min(failures + 1, MAX_DOUBLINGS);
  }

  void succeeded() {
    failures = 0;
  }

  boolean isPaused() {
    return end - System.nanoTime() > 0;
  }

  boolean hasFailedLately() {
    return System.nanoTime() - end < firstNanos << MAX_DOUBLINGS;
  }
}
