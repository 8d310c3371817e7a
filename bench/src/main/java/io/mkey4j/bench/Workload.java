package io.mkey4j.bench;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.IntFunction;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Memory to register, and each contender's way of doing so. Times are in milliseconds.
 *
 * @param withRelease whether the compared time includes the release
 */
record Workload(String device, long size, boolean resident, boolean huge, boolean withRelease) {
  static final String OURS = "mkey4j";
  static final String C_ONE = "C, one ibv_reg_mr";
  static final String C_THREADS = "C on threads";
  static final String UCX = "UCX";
  static final String UCX_THREADS = "UCX, threads forced";

  private static final Pattern TIMES =
      Pattern.compile("\\bregister_ms=(\\S+).* deregister_ms=(\\S+)");
  private static final long BATCH_BYTES = 64L << 20;
  private static final int BATCH_RUNS = 5;
  private static final long PRIMING_SLACK = 128L << 20;

  Contender ours(String name, String method, String threads) {
    return contender(
        name,
        () -> {
          double time =
              Contender.runJmh(
                  RegisterBenchmark.class,
                  method,
                  options ->
                      options
                          .forks(0)
                          .warmupIterations(runs() == 1 ? 0 : 2)
                          .measurementIterations(runs())
                          .param("device", device)
                          .param("size", String.valueOf(size))
                          .param("count", String.valueOf(count()))
                          .param("state", state())
                          .param("pages", huge ? "huge" : "small")
                          .param("threads", threads));
          Map<String, Double> figures = new HashMap<>(RegisterBenchmark.DETAILS.get());
          figures.put("register", time / count());
          return figures;
        });
  }

  Contender ours() {
    return ours(OURS, "register", "auto");
  }

  Contender c(String name, int threads) {
    return contender(
        name,
        () ->
            times(
                Contender.runPeer(
                    "plain_register",
                    Map.of(),
                    device,
                    size,
                    count(),
                    state(),
                    huge ? "huge" : "small",
                    threads,
                    runs() == 1 ? 1 : runs() + 2)));
  }

  /** With its default threshold of 4 GiB, or with a chunk for every thread. */
  Contender ucx(String name, int forcedThreads, String... options) {
    long chunk = Math.min(Long.highestOneBit(size / Math.max(forcedThreads, 1) / 4), 256L << 20);
    Map<String, String> environment =
        forcedThreads == 0
            ? Map.of()
            : Map.of("UCX_IB_REG_MT_THRESH", "1", "UCX_IB_REG_MT_CHUNK", String.valueOf(chunk));
    Object[] arguments =
        Stream.concat(
                Stream.of(
                    size,
                    0,
                    resident ? "warm" : "cold",
                    "device=" + device,
                    huge ? "huge" : "small"),
                Stream.of(options))
            .toArray();
    return contender(name, () -> times(Contender.runPeer("ucx_register", environment, arguments)));
  }

  /** Too large to repeat often, or to prime in reasonable time. */
  boolean vast() {
    return size > 2L << 30;
  }

  String label() {
    return Values.formatSize(size) + (huge ? ", huge pages" : "");
  }

  private Contender contender(String name, Callable<Map<String, Double>> measure) {
    return new Contender(
        name,
        () -> {
          checkMemory();
          if (!vast()) {
            primeFreeMemory();
          }
          Map<String, Double> figures = new HashMap<>(measure.call());
          figures.put(
              Contender.TIME,
              requireNonNull(figures.get("register"))
                  + (withRelease ? requireNonNull(figures.get("release")) : 0));
          return figures;
        });
  }

  // Faulting in too much ends in the kernel killing a process, not in an error.
  private void checkMemory() throws IOException {
    long available =
        SystemFiles.lines(Path.of("/proc/meminfo")).stream()
            .filter(line -> line.startsWith("MemAvailable:"))
            .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) << 10)
            .sum();
    if (size > available / 4 * 3) {
      throw new IOException("only " + (available >> 20) + " MiB of memory is available");
    }
  }

  // A hypervisor takes back pages that have been free for a while, and whoever touches them next
  // pays several times the usual. So every contender starts on pages that were just in use.
  private void primeFreeMemory() {
    long length = size * count() + PRIMING_SLACK;
    long address = Libc.mapAnonymous(length);
    Libc.madvise(address, length, LibcAbi.MADV_HUGEPAGE);
    Libc.madvise(address, length, LibcAbi.MADV_POPULATE_WRITE);
    Libc.munmap(address, length);
  }

  private Map<String, Double> times(String output) throws IOException {
    List<MatchResult> found = TIMES.matcher(output).results().skip(runs() == 1 ? 0 : 2).toList();
    if (found.isEmpty()) {
      throw new IOException("the peer printed no time: " + output);
    }
    IntFunction<Double> median =
        group ->
            Spread.of(
                    found.stream()
                        .mapToDouble(run -> Double.parseDouble(run.group(group)))
                        .toArray())
                .median();
    return Map.of("register", median.apply(1), "release", median.apply(2));
  }

  private String state() {
    return resident ? "resident" : "untouched";
  }

  // Small ranges are too quick to time alone.
  private int count() {
    return (int) Math.max(1, Math.min(BATCH_BYTES / size, 2000));
  }

  private int runs() {
    return size <= BATCH_BYTES ? BATCH_RUNS : 1;
  }
}
