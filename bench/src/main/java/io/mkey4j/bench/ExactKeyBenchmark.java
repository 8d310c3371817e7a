package io.mkey4j.bench;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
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
  static final int IN_FLIGHT = 64;
  private static final int IN_A_ROW = 32;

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
  @OperationsPerInvocation(IN_FLIGHT)
  public List<RemoteKey> inBatches() {
    List<PooledBuffer> batch = new ArrayList<>(IN_FLIGHT);
    for (int i = 0; i < IN_FLIGHT; i++) {
      batch.add(pool.take(length));
    }
    List<RemoteKey> keys = Lease.remoteAll(batch);
    Lease.closeAll(batch);
    return keys;
  }

  /** This thread is the loop, and each key's end starts the next. */
  @Benchmark
  @OperationsPerInvocation(IN_FLIGHT * IN_A_ROW)
  public void onALoop() throws InterruptedException {
    BlockingQueue<Runnable> tasks = new LinkedBlockingQueue<>();
    Executor loop = tasks::add;
    CompletableFuture<Void> all =
        inFlight(buffer -> buffer.remoteAsync(loop).thenCompose(key -> buffer.closeAsync(loop)));
    while (!all.isDone()) {
      tasks.take().run();
    }
    all.join();
  }

  /** The same on the domain's threads. */
  @Benchmark
  @OperationsPerInvocation(IN_FLIGHT * IN_A_ROW)
  public void withCallbacks() {
    inFlight(buffer -> buffer.remoteAsync().thenCompose(key -> buffer.closeAsync())).join();
  }

  private CompletableFuture<Void> inFlight(Function<PooledBuffer, CompletableFuture<Void>> send) {
    CompletableFuture<?>[] rows = new CompletableFuture<?>[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++) {
      CompletableFuture<Void> row = send.apply(pool.take(length));
      for (int sent = 1; sent < IN_A_ROW; sent++) {
        row = row.thenCompose(done -> send.apply(pool.take(length)));
      }
      rows[i] = row;
    }
    return CompletableFuture.allOf(rows);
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
