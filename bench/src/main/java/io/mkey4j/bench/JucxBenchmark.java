package io.mkey4j.bench;

import io.mkey4j.verbs.internal.os.Libc;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpMemMapParams;
import org.openucx.jucx.ucp.UcpMemory;
import org.openucx.jucx.ucp.UcpParams;

/** JUCX's register and deregister of a range that UCX has cached. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(1)
@Warmup(iterations = 3, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class JucxBenchmark {
  private static final long SIZE = 64 << 10;

  private UcpContext context;
  private UcpMemory cached;
  private UcpMemMapParams part;

  @Setup
  public void open() {
    long address = Libc.mapAnonymous(SIZE);
    context = new UcpContext(new UcpParams().requestRmaFeature());
    cached = context.memoryMap(new UcpMemMapParams().setAddress(address).setLength(SIZE));
    part = new UcpMemMapParams().setAddress(address + 512).setLength(4096);
  }

  @Benchmark
  public void hit() {
    context.memoryMap(part).deregister();
  }

  @TearDown
  public void close() {
    cached.deregister();
    context.close();
  }
}
