package io.mkey4j.ksm.internal.plan;

import io.mkey4j.verbs.internal.util.Ranges;

/**
 * A range cut at every multiple of {@code size}. The first and last pieces end exactly where the
 * range does, and the inner cuts keep clear of huge pages no larger than {@code size}.
 *
 * @param size a power of two
 */
public record Chunking(long address, long length, long size) {
  private static final long BEYOND_ANY_ADDRESS = 1L << 62;

  /** One piece. */
  public static Chunking none(long address, long length) {
    return new Chunking(address, length, BEYOND_ANY_ADDRESS);
  }

  long base() {
    return Ranges.roundDown(address, size);
  }

  public long count() {
    return indexOf(address + length - 1) + 1;
  }

  public long indexOf(long byteAddress) {
    return (byteAddress - base()) >>> Long.numberOfTrailingZeros(size);
  }

  public long start(long index) {
    return index == 0 ? address : base() + index * size;
  }

  public long length(long index) {
    return (index + 1 == count() ? address + length : start(index + 1)) - start(index);
  }
}
