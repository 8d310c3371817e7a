package io.mkey4j.bench;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.util.Map;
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

/**
 * Takes a buffer that a peer may read, and closes it, with or without asking for the peer's key.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
// The caller and the stand-in both spin, which leaves the JIT little of a small machine.
@Warmup(iterations = 6, time = 700, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class ExactKeyBenchmark {
  @Param("mlx5_0")
  public String device;

  @Param({"no", "yes"})
  public String trustPeers;

  @Param({"4096", "1048576"})
  public int length;

  private KeyDomain domain;
  private BufferPool pool;

  @Setup
  public void open() {
    domain = KeyDomain.open(device, Settings.defaults().withStrict("ksm.trust_peers", trustPeers));
    pool = domain.pool(Access.REMOTE_READ);
  }

  @Benchmark
  public RemoteKey withKey() {
    try (PooledBuffer buffer = pool.take(length)) {
      return buffer.remote();
    }
  }

  @Benchmark
  public int withoutKey() {
    try (PooledBuffer buffer = pool.take(length)) {
      return buffer.lkey();
    }
  }

  @TearDown
  public void close() {
    Map<String, Long> fallbacks = domain.stats().fallbacks();
    pool.close();
    domain.close();
    if (!fallbacks.isEmpty()) {
      throw new IllegalStateException("this should measure pooled keys alone: " + fallbacks);
    }
  }
}
