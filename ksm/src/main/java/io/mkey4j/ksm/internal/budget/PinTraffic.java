package io.mkey4j.ksm.internal.budget;

import java.util.concurrent.atomic.AtomicLong;

/**
 * The bytes that the process's threads are pinning or releasing. The kernel counts them against the
 * memlock limit for a while, so they can explain a refusal that the count afterwards does not.
 */
public final class PinTraffic {
  private static final AtomicLong BEGUN = new AtomicLong();
  private static final AtomicLong ENDED = new AtomicLong();

  private PinTraffic() {}

  /** Returns a mark for {@link #since}. */
  public static long begin(long bytes) {
    long mark = ENDED.get() + bytes;
    BEGUN.addAndGet(bytes);
    return mark;
  }

  public static void end(long bytes) {
    ENDED.addAndGet(bytes);
  }

  /** The bytes of the other calls that overlapped the one with this mark. */
  public static long since(long mark) {
    return BEGUN.get() - mark;
  }
}
