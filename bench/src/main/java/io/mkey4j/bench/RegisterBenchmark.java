package io.mkey4j.bench;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Level;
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
 * Registers {@code count} ranges of fresh memory, as {@code plain_register.c} does. Mapping is not
 * timed, and the release is timed apart.
 */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.SingleShotTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(1)
@Warmup(iterations = 2)
@Measurement(iterations = 5)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class RegisterBenchmark {
  /**
   * The last iteration's other figures, for one range. The suite runs this in its own JVM to see
   * them.
   */
  static final AtomicReference<Map<String, Double>> DETAILS = new AtomicReference<>(Map.of());

  private static final long ALIGN = 256L << 20;

  @Param("mlx5_0")
  public String device;

  @Param("1073741824")
  public long size;

  @Param("1")
  public int count;

  @Param({"untouched", "resident"})
  public String state;

  @Param({"small", "huge"})
  public String pages;

  @Param("auto")
  public String threads;

  private KeyDomain domain;
  private Registration[] made;
  private long mapping;
  private long base;
  private long heapBefore;

  @Setup(Level.Trial)
  public void open() {
    domain = KeyDomain.open(device, Settings.load().with("ksm.threads", threads));
    made = new Registration[count];
    awaitQuiet();
  }

  @Setup(Level.Iteration)
  public void map() {
    mapping = Libc.mapAnonymous(size * count + ALIGN);
    Libc.madvise(
        mapping,
        size * count + ALIGN,
        pages.equals("huge") ? LibcAbi.MADV_HUGEPAGE : LibcAbi.MADV_NOHUGEPAGE);
    base = Ranges.roundUp(mapping, ALIGN);
    if (state.equals("resident")
        && Libc.madvise(base, size * count, LibcAbi.MADV_POPULATE_WRITE) != 0) {
      throw new IllegalStateException(
          "making memory resident needs MADV_POPULATE_WRITE, from Linux 5.14");
    }
    heapBefore = heapAllocated();
  }

  @Benchmark
  public void register() {
    for (int i = 0; i < count; i++) {
      made[i] = domain.register(base + i * size, size, Access.REMOTE_READ_WRITE);
    }
  }

  @Benchmark
  public void registerWithAdvice() {
    for (int i = 0; i < count; i++) {
      made[i] =
          domain.register(
              Request.of(base + i * size, size, Access.REMOTE_READ_WRITE).hugePages(true));
    }
  }

  @Benchmark
  public void allocate() {
    for (int i = 0; i < count; i++) {
      made[i] = domain.allocate(size, Access.REMOTE_READ_WRITE);
    }
  }

  @TearDown(Level.Iteration)
  public void release() {
    double heap = heapAllocated() - heapBefore;
    long start = System.nanoTime();
    for (Registration registration : made) {
      registration.close();
    }
    Map<String, Double> details =
        new HashMap<>(
            Map.of(
                "release", (System.nanoTime() - start) / 1e6 / count, "heap_bytes", heap / count));
    for (Phase phase : Phase.values()) {
      details.put(
          phase.name().toLowerCase(Locale.ROOT),
          Stream.of(made).mapToLong(each -> each.plan().time(phase).toNanos()).sum() / 1e6 / count);
    }
    DETAILS.set(details);
    Libc.munmap(mapping, size * count + ALIGN);
  }

  @TearDown(Level.Trial)
  public void close() {
    domain.close();
  }

  // Starting a trial sets the compiler to work on JMH itself, which would take a core from the run.
  private static void awaitQuiet() {
    var system =
        ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class);
    for (int attempt = 0; attempt < 50; attempt++) {
      long before = system.getProcessCpuTime();
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(20));
      if (system.getProcessCpuTime() == before) {
        return;
      }
    }
  }

  // By all threads, so that the workers count too.
  private static long heapAllocated() {
    var threads = ManagementFactory.getPlatformMXBean(com.sun.management.ThreadMXBean.class);
    return LongStream.of(threads.getThreadAllocatedBytes(threads.getAllThreadIds())).sum();
  }
}
