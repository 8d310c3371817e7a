package io.mkey4j.verbs.internal.util;

/** Checks and arithmetic on address ranges. */
public final class Ranges {
  private Ranges() {}

  /** Checks a range of this process. Its end then fits a positive {@code long}. */
  public static void checkAddress(long address, long length) {
    checkLength(length);
    if (address < 0 || address + length < 0) {
      throw new IllegalArgumentException(
          "address 0x%x plus length %s overflows the address space".formatted(address, length));
    }
  }

  /** Checks a range of unsigned card addresses. */
  public static void checkIova(long iova, long length) {
    checkLength(length);
    if (wraps(iova, length)) {
      throw new IllegalArgumentException(
          "iova 0x%x plus length %s overflows: the range wraps past 2^64".formatted(iova, length));
    }
  }

  /** Checks that a part lies within {@code total} bytes. */
  public static void checkPart(long offset, long length, long total) {
    checkLength(length);
    checkPartOrNone(offset, length, total);
  }

  /** The length of a view of all of something. */
  public static int viewLength(long length) {
    if (length > Integer.MAX_VALUE) {
      throw new IllegalStateException(
          length + " bytes do not fit one ByteBuffer: use view(offset, length)");
    }
    return (int) length;
  }

  /** As {@link #checkPart}, but the part may be empty. */
  public static void checkPartOrNone(long offset, long length, long total) {
    if (length < 0) {
      throw new IllegalArgumentException("length must be 0 or more, not " + length);
    }
    if (offset < 0 || offset > total - length) {
      throw new IllegalArgumentException(
          "offset %s and length %s are outside the range of %s bytes"
              .formatted(offset, length, total));
    }
  }

  public static void checkLength(long length) {
    if (length <= 0) {
      throw new IllegalArgumentException("length must be positive, not " + length);
    }
  }

  /** Whether the last byte would lie beyond 2^64 - 1. */
  public static boolean wraps(long iova, long length) {
    return Long.compareUnsigned(iova + length - 1, iova) < 0;
  }

  public static long roundDown(long value, long powerOfTwo) {
    return value & -powerOfTwo;
  }

  public static long roundUp(long value, long powerOfTwo) {
    return (value + powerOfTwo - 1) & -powerOfTwo;
  }
}
