package io.mkey4j.bench;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.verbs.Access;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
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

/** The sends of {@link SendBenchmark} with a lease for each. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 6, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class LeaseBenchmark {
  private static final int BATCH = 4096;
  private static final int OPEN = 64;

  @Param("mlx5_0")
  public String device;

  private final @Nullable Lease[] inFlight = new Lease[OPEN];
  private Regions regions;
  private RegistrationCache cache;
  private long seed = 1;

  @Setup
  public void fill() {
    regions = new Regions(device, "known");
    cache = regions.domain.cache();
  }

  @Benchmark
  @OperationsPerInvocation(BATCH)
  public int byAddress() {
    long random = seed;
    int keys = 0;
    for (int i = 0; i < BATCH; i++) {
      random = Regions.next(random);
      Lease oldest = inFlight[i & (OPEN - 1)];
      if (oldest != null) {
        oldest.close();
      }
      Lease lease = cache.acquire(regions.address(random), Regions.MESSAGE, Access.LOCAL_WRITE);
      inFlight[i & (OPEN - 1)] = lease;
      keys |= lease.lkey();
    }
    seed = random;
    return keys;
  }

  @TearDown
  public void close() {
    Stream.of(inFlight).filter(Objects::nonNull).forEach(Lease::close);
    regions.close();
  }
}
