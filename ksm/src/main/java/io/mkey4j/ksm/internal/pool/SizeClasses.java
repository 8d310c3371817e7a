package io.mkey4j.ksm.internal.pool;

import io.mkey4j.verbs.internal.util.Ranges;

/**
 * The sizes that buffers are rounded up to: eight for each doubling, so at most an eighth is lost.
 */
final class SizeClasses {
  static final int ALIGNMENT = 64;

  /** Larger buffers are not cached, and are only rounded to the alignment. */
  static final int MAX_CACHED = 1 << 20;

  static final int COUNT = of(MAX_CACHED) + 1;

  private static final int STEP_BITS = 3;

  private SizeClasses() {}

  /** The class of a length from 1 to {@link #MAX_CACHED}. */
  static int of(long length) {
    int shift = shift(length);
    return ((shift - Integer.numberOfTrailingZeros(ALIGNMENT)) << STEP_BITS)
        + (int) ((length - 1) >>> shift);
  }

  static long roundUp(long length) {
    return Ranges.roundUp(length, length > MAX_CACHED ? ALIGNMENT : 1L << shift(length));
  }

  private static int shift(long length) {
    return Long.SIZE
        - 1
        - STEP_BITS
        - Long.numberOfLeadingZeros((length - 1) | ALIGNMENT << STEP_BITS);
  }
}
