package io.mkey4j.verbs.internal.util;

/** Addresses that a peer cannot guess. They are secrets, as rkeys are. */
public final class Iovas {
  // Above every host address, and with room for any length below the sign bit.
  private static final long FIRST_RANDOM = 1L << 61;

  private Iovas() {}

  /** An address with the same offset in a huge page, and at least 32 of the random bits. */
  public static long random(long bits, long address, long hugePage) {
    return FIRST_RANDOM | (bits & (FIRST_RANDOM - hugePage)) | (address & (hugePage - 1));
  }

  /** An address for logs and messages, unless it may be a random one. */
  public static String shown(long iova) {
    return iova / FIRST_RANDOM == 1 ? "***" : "0x" + Long.toHexString(iova);
  }
}
