package io.mkey4j.ksm.internal.key;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Iovas;
import io.mkey4j.verbs.internal.util.Stripes;
import java.util.stream.Stream;

/** Draws {@link Iovas#random} addresses from the kernel's generator, many with one call. */
public final class RandomIovas {
  private static final RandomIovas[] BY_STRIPE =
      Stream.generate(RandomIovas::new).limit(Stripes.COUNT).toArray(RandomIovas[]::new);

  @GuardedBy("this")
  private final long[] drawn = new long[256];

  @GuardedBy("this")
  private int left;

  private RandomIovas() {}

  /** One with the same offset in a huge page as {@code address}. */
  public static long like(long address) {
    long bits = BY_STRIPE[Stripes.current(Stripes.COUNT)].next();
    return Iovas.random(bits, address, Libc.hugePageSize());
  }

  private synchronized long next() {
    while (left == 0) {
      left = Libc.fillRandom(drawn);
    }
    return drawn[--left];
  }
}
