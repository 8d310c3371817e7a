package io.mkey4j.bench;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.mkey4j.verbs.Access;
import io.netty.buffer.AdaptiveByteBufAllocator;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Group;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.infra.Control;

/**
 * Takes buffers of 64 bytes to 32 KiB, writes a long to each and closes it 64 takes later: from a
 * pool, from our Netty allocator or from one of Netty's own. Netty gets its best case: its own kind
 * of thread, and no leak detection.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(
    value = 1,
    jvmArgsAppend = {
      "-Dio.netty.leakDetection.level=disabled",
      "-Djmh.executor=CUSTOM",
      "-Djmh.executor.class=io.mkey4j.bench.PoolBenchmark$NettyThreads"
    })
@Warmup(iterations = 8, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class PoolBenchmark {
  private static final int OPEN = 64;

  @Param({"mkey4j", "ours", "oursZeroed", "pooled", "adaptive"})
  public String allocator;

  @Param("mlx5_0")
  public String device;

  private final Handoff<Object> handoff = new Handoff<>(OPEN);
  private final List<User> users = new CopyOnWriteArrayList<>();
  private KeyDomain domain;
  private BufferPool pool;
  private @Nullable ByteBufAllocator netty;

  /** JMH's workers, as threads to which Netty gives a cache. */
  public static class NettyThreads extends ThreadPoolExecutor {
    public NettyThreads(int threads, String prefix) {
      super(
          threads,
          threads,
          0,
          TimeUnit.SECONDS,
          new LinkedBlockingQueue<>(),
          new DefaultThreadFactory(prefix));
    }
  }

  /** One thread's buffers. */
  @State(Scope.Thread)
  public static class User {
    private final @Nullable Object[] open = new Object[OPEN];
    private long random = Thread.currentThread().getId();
    private int taken;

    // JMH may close the pool before another thread's own tear-down.
    @Setup
    public void join(PoolBenchmark shared) {
      shared.users.add(this);
    }

    int nextLength() {
      random = random * 6364136223846793005L + 1442695040888963407L;
      int least = 64 << ((random >>> 33) % 9);
      return least + (int) ((random >>> 12) & (least - 1));
    }
  }

  @Setup
  public void open() {
    domain = KeyDomain.open(device, Settings.defaults());
    pool = domain.pool(allocator.equals("oursZeroed") ? Access.REMOTE_READ : Access.LOCAL_WRITE);
    netty =
        switch (allocator) {
          case "ours", "oursZeroed" -> new RegisteredByteBufAllocator(pool);
          case "pooled" -> new PooledByteBufAllocator(true);
          case "adaptive" -> new AdaptiveByteBufAllocator(true, true);
          default -> null;
        };
  }

  @Benchmark
  public void takeAndClose(User user) {
    int slot = user.taken++ & (OPEN - 1);
    giveBack(user.open[slot]);
    user.open[slot] = take(user.nextLength());
  }

  @Benchmark
  @Group("handed")
  public void produce(User user, Handoff.Cursor cursor, Control control) {
    Object buffer = take(user.nextLength());
    if (!handoff.put(buffer, cursor, control)) {
      giveBack(buffer);
    }
  }

  @Benchmark
  @Group("handed")
  public void consume(Handoff.Cursor cursor, Control control) {
    giveBack(handoff.take(cursor, control));
  }

  @TearDown
  public void close() {
    users.stream().flatMap(user -> Stream.of(user.open)).forEach(PoolBenchmark::giveBack);
    handoff.remaining().forEach(PoolBenchmark::giveBack);
    pool.close();
    domain.close();
  }

  private Object take(int length) {
    if (netty != null) {
      return netty.directBuffer(length, length).writeLong(length);
    }
    PooledBuffer buffer = pool.take(length);
    buffer.view().putLong(length);
    return buffer;
  }

  private static void giveBack(@Nullable Object buffer) {
    if (buffer instanceof ByteBuf theirs) {
      theirs.release();
    } else if (buffer != null) {
      ((PooledBuffer) buffer).close();
    }
  }
}
