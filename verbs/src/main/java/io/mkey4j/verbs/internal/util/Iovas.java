package io.mkey4j.verbs.internal.util;

import java.nio.ByteBuffer;
import java.security.SecureRandom;

/** Addresses that a peer cannot guess. They are secrets, as rkeys are. */
public final class Iovas {
  // Above every host address, and with room for any length below the sign bit.
  private static final long FIRST_RANDOM = 1L << 61;
  private static final SecureRandom RANDOM = new SecureRandom();
  // One call for many keys, since each call costs more than its bytes.
  private static final ByteBuffer DRAWN = ByteBuffer.allocate(64 * Long.BYTES).limit(0);

  private Iovas() {}

  /** A random address with the same offset in a huge page: at least 32 unpredictable bits. */
  public static long random(long address, long hugePage) {
    return FIRST_RANDOM | (nextLong() & (FIRST_RANDOM - hugePage)) | (address & (hugePage - 1));
  }

  /** An address for logs and messages, unless it may be a random one. */
  public static String shown(long iova) {
    return iova / FIRST_RANDOM == 1 ? "***" : "0x" + Long.toHexString(iova);
  }

  private static synchronized long nextLong() {
    if (!DRAWN.hasRemaining()) {
      RANDOM.nextBytes(DRAWN.array());
      DRAWN.clear();
    }
    return DRAWN.getLong();
  }
}
