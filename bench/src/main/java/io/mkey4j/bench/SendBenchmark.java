package io.mkey4j.bench;

import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Group;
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
import org.openjdk.jmh.infra.Control;

/**
 * What a transport does, as {@code rcache_send.c} does it: each send takes part of one of 1,024
 * regions of 4 KiB to 2 MiB, and stays open while further ones start.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 4, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class SendBenchmark {
  private static final int REGIONS = 1024;
  private static final int BATCH = 4096;
  private static final int MESSAGE = 2048;
  private static final long SPACE = 512L << 20;

  @Param({"64", "1024"})
  public int open;

  /** Under {@code watched} nothing is attached. */
  @Param({"known", "watched"})
  public String policy;

  @Param("mlx5_0")
  public String device;

  private final long[] start = new long[REGIONS];
  private final long[] size = new long[REGIONS];
  private final ByteBuffer[] messages = new ByteBuffer[REGIONS];
  private Handoff<Lease> handoff;
  private KeyDomain domain;
  private RegistrationCache cache;

  /** One thread's sends. */
  @State(Scope.Thread)
  public static class Sender {
    private long random = Thread.currentThread().getId();
    private @Nullable Lease[] inFlight = new Lease[0];

    @Setup
    public void start(SendBenchmark benchmark) {
      inFlight = new Lease[benchmark.open];
    }

    @TearDown
    public void finish() {
      Stream.of(inFlight).filter(Objects::nonNull).forEach(Lease::close);
    }
  }

  @Setup
  public void fill() {
    domain = KeyDomain.open(device, Settings.defaults().withStrict("cache.policy", policy));
    cache = domain.cache();
    handoff = new Handoff<>(open);
    long at = Libc.mapAnonymous(SPACE);
    for (int i = 0; i < REGIONS; at += size[i++] + 4096) {
      start[i] = at;
      size[i] = 4096L << (i * 7 % 10);
      messages[i] = Libc.view(at + size[i] / 4, MESSAGE);
      if (policy.equals("known")) {
        // Closing the domain ends the attachments.
        cache.attach(at, size[i], Access.LOCAL_WRITE);
      }
      cache.acquire(at, size[i], Access.LOCAL_WRITE).close();
    }
  }

  @Benchmark
  @OperationsPerInvocation(BATCH)
  public int byAddress(Sender sender) {
    return send(sender, false);
  }

  @Benchmark
  @OperationsPerInvocation(BATCH)
  public int fromBuffer(Sender sender) {
    return send(sender, true);
  }

  @Benchmark
  @Group("handed")
  public int post(Sender sender, Handoff.Cursor cursor, Control control) {
    sender.random = next(sender.random);
    Lease lease = acquire(sender.random);
    int lkey = lease.lkey();
    if (!handoff.put(lease, cursor, control)) {
      lease.close();
    }
    return lkey;
  }

  @Benchmark
  @Group("handed")
  public void complete(Handoff.Cursor cursor, Control control) {
    Lease lease = handoff.take(cursor, control);
    if (lease != null) {
      lease.close();
    }
  }

  @TearDown
  public void close() {
    handoff.remaining().forEach(Lease::close);
    CacheStats stats = cache.stats();
    domain.close();
    Libc.munmap(start[0], SPACE);
    if (stats.misses() != REGIONS) {
      throw new IllegalStateException("this should measure hits alone: " + stats);
    }
  }

  private int send(Sender sender, boolean fromBuffer) {
    @Nullable Lease[] inFlight = sender.inFlight;
    long random = sender.random;
    int keys = 0;
    for (int i = 0; i < BATCH; i++) {
      random = next(random);
      int slot = i & (inFlight.length - 1);
      Lease oldest = inFlight[slot];
      if (oldest != null) {
        oldest.close();
      }
      Lease lease =
          fromBuffer
              ? cache.acquire(messages[region(random)], Access.LOCAL_WRITE)
              : acquire(random);
      inFlight[slot] = lease;
      keys |= lease.lkey();
    }
    sender.random = random;
    return keys;
  }

  private Lease acquire(long random) {
    int region = region(random);
    return cache.acquire(
        start[region] + ((random >>> 12) & (size[region] / 2 - 1)), MESSAGE, Access.LOCAL_WRITE);
  }

  private static long next(long random) {
    return random * 6364136223846793005L + 1442695040888963407L;
  }

  private static int region(long random) {
    return (int) (random >>> 33) & (REGIONS - 1);
  }
}
