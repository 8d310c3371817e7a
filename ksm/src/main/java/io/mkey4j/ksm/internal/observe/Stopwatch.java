package io.mkey4j.ksm.internal.observe;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.DomainStats;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/** Times what many threads do often, with no lock. */
public final class Stopwatch {
  private static final long PERIOD_NANOS = TimeUnit.MINUTES.toNanos(1);

  private record Total(long count, Duration time, Duration max) implements DomainStats.Timing {}

  private final LongAdder count = new LongAdder();
  private final LongAdder nanos = new LongAdder();
  private final LongAccumulator longest = new LongAccumulator(Math::max, 0);

  // Readers end the periods, so that adding needs no clock.
  @GuardedBy("this")
  private long periodStart = System.nanoTime();

  @GuardedBy("this")
  private long longestBefore;

  public void add(long elapsedNanos) {
    nanos.add(elapsedNanos);
    count.increment();
    longest.accumulate(elapsedNanos);
  }

  synchronized DomainStats.Timing total() {
    if (System.nanoTime() - periodStart > PERIOD_NANOS) {
      periodStart = System.nanoTime();
      longestBefore = longest.getThenReset();
    }
    return new Total(
        count.sum(),
        Duration.ofNanos(nanos.sum()),
        Duration.ofNanos(Math.max(longestBefore, longest.get())));
  }
}
