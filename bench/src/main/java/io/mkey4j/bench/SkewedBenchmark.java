package io.mkey4j.bench;

import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeySlots;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * Sends as {@code rcache_skewed.c} makes them: any part of one of 16,384 attached regions, which
 * start and end anywhere, {@code gap} bytes apart. The region of rank n is chosen in proportion to
 * 1/n.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 6, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class SkewedBenchmark {
  private static final int REGIONS = 16_384;
  private static final int SENDS = 1 << 18;
  private static final int BATCH = 4096;
  private static final int OPEN = 64;
  private static final long SPACE = 512L << 20;

  @Param("mlx5_0")
  public String device;

  @Param({"16", "8192"})
  public int gap;

  private final long[] addresses = new long[SENDS];
  private final int[] lengths = new int[SENDS];
  private KeyDomain domain;
  private KeySlots slots;
  private long base;
  private long misses;
  private long random = 1;
  private int next;

  @Setup
  public void fill() {
    domain = KeyDomain.open(device, Settings.defaults());
    base = Libc.mapAnonymous(SPACE);
    long[] start = new long[REGIONS];
    int[] size = new int[REGIONS];
    long at = base + 24;
    for (int i = 0; i < REGIONS; at += size[i++] + gap) {
      start[i] = at;
      size[i] = 64 + below(256 << below(10));
      // Closing the domain ends the attachments.
      domain.cache().attach(at, size[i], Access.LOCAL_WRITE);
    }
    for (int send = 0; send < SENDS; send++) {
      int rank = (int) Math.pow(REGIONS, below(1 << 30) / (double) (1 << 30));
      int region = rank * 7919 % REGIONS;
      int offset = below(size[region]);
      addresses[send] = start[region] + offset;
      lengths[send] = 1 + below(size[region] - offset);
    }
    misses = domain.cache().stats().misses();
    slots = domain.cache().slots(OPEN, Access.LOCAL_WRITE);
  }

  @Benchmark
  @OperationsPerInvocation(BATCH)
  public int send() {
    int keys = 0;
    for (int i = next; i < next + BATCH; i++) {
      slots.release(i & (OPEN - 1));
      keys |= slots.acquire(i & (OPEN - 1), addresses[i], lengths[i]);
    }
    next = (next + BATCH) % SENDS;
    return keys;
  }

  @TearDown
  public void close() {
    slots.close();
    CacheStats stats = domain.cache().stats();
    domain.close();
    Libc.munmap(base, SPACE);
    if (stats.misses() != misses) {
      throw new IllegalStateException("this should measure hits alone: " + stats);
    }
  }

  private int below(int bound) {
    random = Regions.next(random);
    return (int) ((random >>> 33) % bound);
  }
}
