package io.mkey4j.verbs.internal.util;

/**
 * Spreads threads over a fixed number of stripes by their ids, so that none leaves anything behind.
 */
public final class Stripes {
  /** A power of two up to 64, and enough that busy threads seldom share one. */
  public static final int COUNT =
      Math.min(Integer.highestOneBit(Runtime.getRuntime().availableProcessors()) * 8, 64);

  private Stripes() {}

  /** This thread's stripe, of a power of two. */
  public static int current(int count) {
    return (int) Thread.currentThread().getId() & (count - 1);
  }
}
