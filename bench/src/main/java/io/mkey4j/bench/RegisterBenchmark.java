package io.mkey4j.bench;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.Libc;
import io.mkey4j.verbs.internal.LibcAbi;
import io.mkey4j.verbs.internal.Ranges;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.*;

/**
 * Registers 1 GiB of untouched base pages on two threads. Mapping and release are not timed. Run
 * with {@code bench/run register}.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.SingleShotTime)
@OutputTimeUnit(TimeUnit.SECONDS)
@Fork(1)
@Warmup(iterations = RegisterBenchmark.WARMUPS)
@Measurement(iterations = RegisterBenchmark.RUNS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class RegisterBenchmark {
  static final String DEVICE = "mlx5_0";
  static final int THREADS = 2;
  static final int WARMUPS = 2;
  static final int RUNS = 3;

  private static final long SIZE = 1L << 30;
  private static final long CHUNK = 256L << 20;

  private KeyDomain domain;
  private Registration registration;
  private long mapping;

  @Setup(Level.Trial)
  public void open() {
    domain =
        KeyDomain.open(DEVICE, Settings.defaults().with("ksm.threads", String.valueOf(THREADS)));
  }

  @Setup(Level.Iteration)
  public void map() {
    mapping = Libc.mapAnonymous(SIZE + CHUNK);
    Libc.madvise(mapping, SIZE + CHUNK, LibcAbi.MADV_NOHUGEPAGE);
  }

  @Benchmark
  public void register() {
    long address = Ranges.roundDown(mapping + CHUNK - 1, CHUNK);
    registration = domain.register(address, SIZE, Access.REMOTE_READ_WRITE);
  }

  @TearDown(Level.Iteration)
  public void release() {
    Plan plan = registration.plan();
    registration.close();
    Libc.munmap(mapping, SIZE + CHUNK);
    if (plan.strategy() != Plan.Strategy.CHUNKED) {
      throw new IllegalStateException("this should measure a chunked key: " + plan.explain());
    }
  }

  @TearDown(Level.Trial)
  public void close() {
    domain.close();
  }
}
