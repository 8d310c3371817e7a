package io.mkey4j.bench;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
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
 * Messages as {@code send_messages.c} sends them: 64 bytes each, in batches of 64, of which two are
 * in flight.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 5, time = 700, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class MessageBenchmark {
  private static final int LENGTH = 64;
  private static final int BATCH = 64;

  @Param("mlx5_0")
  public String device;

  private KeyDomain domain;
  private BufferPool pool;
  private PooledBuffer buffer;
  private Connection connection;
  private int outstanding;

  @Setup
  public void open() {
    domain = KeyDomain.open(device, Settings.defaults());
    pool = domain.pool(Access.LOCAL_WRITE);
    buffer = pool.take((BATCH + 1) * LENGTH);
    connection =
        Connection.builder(domain.protectionDomain()).depth(2 * BATCH).messages(2 * BATCH).open();
    connection.connect(connection.address());
    connection.batch(this::post);
  }

  @Benchmark
  @OperationsPerInvocation(BATCH)
  public void batches() {
    connection.batch(this::post);
    while (outstanding > 2 * BATCH) {
      for (Completion completion : connection.poll()) {
        completion.check();
        outstanding--;
      }
    }
  }

  @TearDown
  public void close() {
    connection.close();
    buffer.close();
    pool.close();
    domain.close();
  }

  private void post() {
    for (int i = 0; i < BATCH; i++) {
      if (!connection.receive(i, buffer, (i + 1L) * LENGTH, LENGTH)
          || !connection.send(i, buffer, 0, LENGTH)) {
        throw new IllegalStateException("the queue should have room");
      }
    }
    outstanding += 2 * BATCH;
  }
}
