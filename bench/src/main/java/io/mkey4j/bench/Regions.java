package io.mkey4j.bench;

import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import java.nio.ByteBuffer;

/**
 * The attached memory of {@code rcache_send.c}: 1,024 regions of 4 KiB to 2 MiB. A send takes part
 * of one.
 */
final class Regions implements AutoCloseable {
  static final int MESSAGE = 2048;
  private static final int COUNT = 1024;
  private static final long SPACE = 512L << 20;

  final KeyDomain domain;
  private final long[] start = new long[COUNT];
  private final long[] size = new long[COUNT];
  private final ByteBuffer[] messages = new ByteBuffer[COUNT];

  /** Under {@code watched} nothing is attached. */
  Regions(String device, String policy) {
    domain = KeyDomain.open(device, Settings.defaults().withStrict("cache.policy", policy));
    long at = Libc.mapAnonymous(SPACE);
    for (int i = 0; i < COUNT; at += size[i++] + 4096) {
      start[i] = at;
      size[i] = 4096L << (i * 7 % 10);
      messages[i] = Libc.view(at + size[i] / 4, MESSAGE);
      if (policy.equals("known")) {
        // Closing the domain ends the attachments.
        domain.cache().attach(at, size[i], Access.LOCAL_WRITE);
      }
      domain.cache().acquire(at, size[i], Access.LOCAL_WRITE).close();
    }
  }

  static long next(long random) {
    return random * 6364136223846793005L + 1442695040888963407L;
  }

  long address(long random) {
    int region = region(random);
    return start[region] + ((random >>> 12) & (size[region] / 2 - 1));
  }

  ByteBuffer message(long random) {
    return messages[region(random)];
  }

  @Override
  public void close() {
    CacheStats stats = domain.cache().stats();
    domain.close();
    Libc.munmap(start[0], SPACE);
    if (stats.misses() != COUNT) {
      throw new IllegalStateException("this should measure hits alone: " + stats);
    }
  }

  private static int region(long random) {
    return (int) (random >>> 33) & (COUNT - 1);
  }
}
