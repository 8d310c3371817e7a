package io.mkey4j.bench;

import io.mkey4j.ksm.KeySlots;
import io.mkey4j.verbs.Access;
import java.util.concurrent.TimeUnit;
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
 * What a transport does, as {@code rcache_send.c} does it: each send holds its key in a slot while
 * further ones start.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 4, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class SendBenchmark {
  private static final int BATCH = 4096;

  @Param({"64", "1024"})
  public int open;

  @Param({"known", "watched"})
  public String policy;

  @Param("mlx5_0")
  public String device;

  private Regions regions;
  private Handoff<Boolean> handoff;
  private KeySlots shared;

  /** One thread's send queue. */
  @State(Scope.Thread)
  public static class Sender {
    private long random = Thread.currentThread().getId();
    private KeySlots slots;

    @Setup
    public void start(SendBenchmark benchmark) {
      slots = benchmark.regions.domain.cache().slots(benchmark.open, Access.LOCAL_WRITE);
    }

    @TearDown
    public void finish() {
      slots.close();
    }
  }

  @Setup
  public void fill() {
    regions = new Regions(device, policy);
    handoff = new Handoff<>(open);
    // The ring can be full while each thread has one more send in hand.
    shared = regions.domain.cache().slots(2 * open, Access.LOCAL_WRITE);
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
    sender.random = Regions.next(sender.random);
    int slot = cursor.next & (2 * open - 1);
    int lkey = shared.acquire(slot, regions.address(sender.random), Regions.MESSAGE);
    if (!handoff.put(true, cursor, control)) {
      shared.release(slot);
    }
    return lkey;
  }

  @Benchmark
  @Group("handed")
  public void complete(Handoff.Cursor cursor, Control control) {
    int slot = cursor.next & (2 * open - 1);
    if (handoff.take(cursor, control) != null) {
      shared.release(slot);
    }
  }

  @TearDown
  public void close() {
    shared.close();
    regions.close();
  }

  private int send(Sender sender, boolean fromBuffer) {
    KeySlots slots = sender.slots;
    long random = sender.random;
    int keys = 0;
    for (int i = 0; i < BATCH; i++) {
      random = Regions.next(random);
      int slot = i & (open - 1);
      slots.release(slot);
      keys |=
          fromBuffer
              ? slots.acquire(slot, regions.message(random))
              : slots.acquire(slot, regions.address(random), Regions.MESSAGE);
    }
    sender.random = random;
    return keys;
  }
}
