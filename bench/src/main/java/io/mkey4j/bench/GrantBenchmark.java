package io.mkey4j.bench;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.List;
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

/** Makes and closes a key to 64 MiB of a resident pool, in four ways. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Fork(1)
@Warmup(iterations = 4, time = 400, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class GrantBenchmark {
  private static final long PART = 64L << 20;

  @Param("mlx5_0")
  public String device;

  @Param("created")
  public String grants;

  private KeyDomain domain;
  private Registration pool;
  private Devx devx;
  private KeyLayout layout;

  @Setup
  public void open() {
    domain =
        KeyDomain.open(
            device, Settings.defaults().with("mlx5.devx", "yes").withStrict("ksm.grants", grants));
    pool = domain.allocate(4 * PART, Access.REMOTE_READ_WRITE);
    try (Grant trial = pool.grant(0, PART, Access.REMOTE_READ_WRITE)) {
      if (trial.explain().contains("because")) {
        throw new IllegalStateException("a grant is " + trial.explain());
      }
    }
    devx = Devx.prove(Pd.of(domain.protectionDomain()));
    layout =
        new KeyLayout(
            pool.iova(), PART, 0, List.of(new KeyLayout.Entry(PART, pool.lkey(), pool.iova())));
  }

  @Benchmark
  public void grant() {
    pool.grant(0, PART, Access.REMOTE_READ_WRITE).close();
  }

  /** The two firmware commands alone: what a grant costs beyond this is our share. */
  @Benchmark
  public void commands() {
    devx.create(layout, Access.REMOTE_READ_WRITE, 0, 0).destroy();
  }

  @Benchmark
  public void registerAgain() {
    domain.register(pool.address(), PART, Access.REMOTE_READ_WRITE).close();
  }

  @TearDown
  public void close() {
    pool.close();
    domain.close();
  }
}
