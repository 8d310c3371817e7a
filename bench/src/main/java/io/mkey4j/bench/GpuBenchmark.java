package io.mkey4j.bench;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.GpuLease;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import java.util.HexFormat;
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

/** Opens another JVM's token, takes a key, and closes both. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Fork(1)
@Warmup(iterations = 4, time = 400, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class GpuBenchmark {
  /** In hex. */
  @Param("")
  public String token;

  /** 0 turns the cache off. */
  @Param("64")
  public String cacheSize;

  @Param("mlx5_0")
  public String device;

  private KeyDomain domain;
  private GpuBridge bridge;
  private byte[] bytes;

  @Setup
  public void open() {
    domain = KeyDomain.open(device, Settings.defaults().with("gpu.cuda.ipc_cache_size", cacheSize));
    bridge = GpuBridge.on(domain);
    bytes = HexFormat.of().parseHex(token);
  }

  @Benchmark
  public int openAndAcquire() {
    try (GpuImport imported = bridge.open(bytes);
        GpuLease lease = imported.acquire(Access.REMOTE_READ_WRITE)) {
      return lease.lkey();
    }
  }

  @TearDown
  public void close() {
    bridge.close();
    domain.close();
  }
}
