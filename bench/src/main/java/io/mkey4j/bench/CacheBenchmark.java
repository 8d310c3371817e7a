package io.mkey4j.bench;

import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** One acquire and close that hits, with the addresses of {@code rcache_hit.c}. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 6, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class CacheBenchmark {
  private static final long STRIDE = 128 << 10;
  private static final long SIZE = 64 << 10;

  @Param({"1", "1024", "65536"})
  public int regions;

  @Param("mlx5_0")
  public String device;

  private KeyDomain domain;
  private RegistrationCache cache;
  private long base;

  /** Each thread's own sequence of regions. */
  @State(Scope.Thread)
  public static class Sequence {
    private long state = Thread.currentThread().getId();

    long next() {
      state = state * 6364136223846793005L + 1442695040888963407L;
      return state >>> 33;
    }
  }

  @Setup
  public void fill() {
    // Read-only, so that the stand-in maps the zero page and the regions take no memory.
    domain = KeyDomain.open(device, Settings.defaults());
    cache = domain.cache();
    base =
        Libc.mmap(
            0,
            regions * STRIDE,
            LibcAbi.PROT_READ,
            LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS,
            -1,
            0);
    for (int region = 0; region < regions; region++) {
      // Closing the domain ends the attachments.
      cache.attach(base + region * STRIDE, SIZE, Access.REMOTE_READ);
    }
  }

  @Benchmark
  public int hit(Sequence sequence) {
    long address = base + (sequence.next() & (regions - 1)) * STRIDE + 512;
    try (Lease lease = cache.acquire(address, 4096, Access.REMOTE_READ)) {
      return lease.lkey();
    }
  }

  @TearDown
  public void close() {
    CacheStats stats = cache.stats();
    domain.close();
    Libc.munmap(base, regions * STRIDE);
    if (stats.misses() != regions) {
      throw new IllegalStateException("this should measure hits alone: " + stats);
    }
  }
}
