package io.mkey4j.bench;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntSupplier;
import java.util.stream.DoubleStream;

/**
 * The benchmarks that are compared with the last release. JMH cannot hold two releases in one JVM,
 * so these drive them with a clock of their own.
 */
public final class Loops {
  // The results go somewhere, so that the compiler keeps the work.
  private static final AtomicInteger RESULTS = new AtomicInteger();
  private static final int BATCH = 4096;
  private static final long WARM_UP_NANOS = TimeUnit.MILLISECONDS.toNanos(1500);
  private static final long SAMPLE_NANOS = TimeUnit.MILLISECONDS.toNanos(50);
  private static final int SAMPLES = 9;

  private Loops() {}

  /**
   * The median nanoseconds of one operation of {@code lease}, {@code slot}, {@code buffer}, {@code
   * netty} or {@code key}.
   */
  public static double time(String loop, String device) {
    return switch (loop) {
      case "lease" -> leases(device);
      case "slot" -> slots(device);
      case "buffer" -> buffers(device, "mkey4j");
      case "netty" -> buffers(device, "ours");
      case "key" -> keys(device);
      default -> throw new IllegalArgumentException("there is no loop called " + loop);
    };
  }

  private static double leases(String device) {
    LeaseBenchmark benchmark = new LeaseBenchmark();
    benchmark.device = device;
    benchmark.fill();
    double time = time(benchmark::byAddress);
    benchmark.close();
    return time;
  }

  private static double slots(String device) {
    SendBenchmark benchmark = new SendBenchmark();
    benchmark.device = device;
    benchmark.open = 64;
    benchmark.policy = "known";
    benchmark.fill();
    SendBenchmark.Sender sender = new SendBenchmark.Sender();
    sender.start(benchmark);
    double time = time(() -> benchmark.byAddress(sender));
    sender.finish();
    benchmark.close();
    return time;
  }

  private static double buffers(String device, String allocator) {
    PoolBenchmark benchmark = new PoolBenchmark();
    benchmark.device = device;
    benchmark.allocator = allocator;
    benchmark.open();
    PoolBenchmark.User user = new PoolBenchmark.User();
    user.join(benchmark);
    double time =
        time(
            () -> {
              for (int i = 0; i < BATCH; i++) {
                benchmark.takeAndClose(user);
              }
              return 0;
            });
    benchmark.close();
    return time;
  }

  private static double keys(String device) {
    ExactKeyBenchmark benchmark = new ExactKeyBenchmark();
    benchmark.device = device;
    benchmark.trustPeers = "no";
    benchmark.length = 4096;
    benchmark.open();
    double time =
        time(
            () -> {
              int keys = 0;
              for (int i = 0; i < BATCH; i++) {
                keys |= benchmark.withKey().rkey();
              }
              return keys;
            });
    benchmark.close();
    return time;
  }

  private static double time(IntSupplier batch) {
    run(batch, WARM_UP_NANOS);
    return Spread.of(DoubleStream.generate(() -> run(batch, SAMPLE_NANOS)).limit(SAMPLES).toArray())
        .median();
  }

  private static double run(IntSupplier batch, long nanos) {

    long start = System.nanoTime();
    long operations = 0;
    do {
      RESULTS.addAndGet(batch.getAsInt());
      operations += BATCH;
    } while (System.nanoTime() - start < nanos);
    return (double) (System.nanoTime() - start) / operations;
  }
}
