package io.mkey4j.bench;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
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

/** Sends from one attached pool, with 64 open, in GPU memory and in host memory. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 4, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class AttachedGpuBenchmark {
  private static final long POOL = 512L << 20;
  private static final int MESSAGE = 2048;

  @Param({"gpu", "host"})
  public String memory;

  @Param("mlx5_0")
  public String device;

  private final @Nullable Lease[] inFlight = new Lease[64];
  private KeyDomain domain;
  private GpuBridge bridge;
  private RegistrationCache cache;
  private Runnable free;
  private boolean gpu;
  private long base;
  private long random;
  private int next;

  @Setup
  public void attach() {
    domain = KeyDomain.open(device, Settings.defaults());
    bridge = GpuBridge.on(domain);
    cache = domain.cache();
    gpu = memory.equals("gpu");

    if (gpu) {
      GpuBuffer buffer = bridge.gpus(Vendor.CUDA).get(0).allocate(POOL);
      // Freeing it ends the attachment.
      free = buffer::close;
      base = buffer.address();
      bridge.attach(base, POOL, Access.LOCAL_WRITE);
    } else {
      OwnedMemory host = domain.allocate(POOL, Access.LOCAL_WRITE);
      free = host::close;
      base = host.address();
    }
  }

  @Benchmark
  public int send() {
    random = random * 6364136223846793005L + 1442695040888963407L;
    long address = base + (random >>> 33 & (POOL / 2 - 1));
    int slot = next++ & (inFlight.length - 1);
    Lease oldest = inFlight[slot];
    if (oldest != null) {
      oldest.close();
    }
    Lease lease =
        gpu
            ? bridge.acquire(address, MESSAGE, Access.LOCAL_WRITE)
            : cache.acquire(address, MESSAGE, Access.LOCAL_WRITE);
    inFlight[slot] = lease;
    return lease.lkey();
  }

  @TearDown
  public void close() {
    long misses = bridge.keyCache().stats().misses() + cache.stats().misses();
    Stream.of(inFlight).filter(Objects::nonNull).forEach(Lease::close);
    free.run();
    bridge.close();
    domain.close();
    if (misses != 0) {
      throw new IllegalStateException(
          "this should measure hits alone, but had " + misses + " misses");
    }
  }
}
