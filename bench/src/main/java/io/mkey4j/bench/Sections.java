package io.mkey4j.bench;

import static io.mkey4j.bench.Workload.C_ONE;
import static io.mkey4j.bench.Workload.C_THREADS;
import static io.mkey4j.bench.Workload.OURS;
import static io.mkey4j.bench.Workload.UCX;
import static io.mkey4j.bench.Workload.UCX_THREADS;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.RdmaException;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Consumer;

/** What is compared, section by section, with the targets. */
final class Sections {
  private static final long KIB = 1 << 10;
  private static final long MIB = 1 << 20;
  private static final long GIB = 1 << 30;
  private static final String ALLOWANCE = "C + 10% + 1 us";

  private final String device;
  private final boolean quick;
  private final Consumer<Comparison> results;
  private final int threads = Math.min(Runtime.getRuntime().availableProcessors(), 16);
  private final int rounds;
  private final int jmhRounds;

  Sections(String device, boolean quick, int rounds, Consumer<Comparison> results) {
    this.device = device;
    this.quick = quick;
    this.rounds = rounds;
    this.jmhRounds = Math.max(1, rounds / 3);
    this.results = results;
  }

  /** By the names that {@code --only} takes, in the order in which they run. */
  Map<String, Runnable> all() {
    KeySections keys = new KeySections(device, jmhRounds, results);
    Map<String, Runnable> all = new LinkedHashMap<>();
    all.put("send", this::send);
    all.put("lease", this::lease);
    all.put("release", this::release);
    all.put("pool", this::pool);
    all.put("key", keys::exact);
    all.put("channel", this::channel);
    all.put("sizes", this::sizes);
    all.put("untouched", this::untouched);
    all.put("huge", this::huge);
    all.put("resident", this::resident);
    all.put("threads", this::threads);
    all.put("allocate", this::allocate);
    all.put("cache", this::cache);
    all.put("grant", keys::created);
    all.put("kinds", keys::kinds);
    all.put("gpu", this::gpu);
    all.put("logging", this::logging);
    return all;
  }

  private void send() {
    for (int open : quick ? List.of(64) : List.of(64, 1024)) {
      sends("by address, 1 thread", "byAddress", open, 1, 3);
      sends("by address, 2 threads", "byAddress", open, 2, 5);
      sends("from a ByteBuffer, 1 thread", "fromBuffer", open, 1, 1.8);
      sends("released by another thread", "handed", open, 2, 1.2);
    }
    skewed("apart", 8192);
    // UCX merges regions that share a page, and so has only 57 here.
    skewed("side by side", 16);
    String call = "one system call";
    results.accept(
        forked(
                "Sends from memory that is watched, not attached",
                "64 open",
                "ns",
                sender("byAddress", 64, 1, "watched"),
                Contender.program(call, "system_call"),
                Contender.program(UCX, "rcache_send", 64, 1))
            .derive("the call + 500 ns", call, time -> time + 500)
            .target("the call + 500 ns", 1));
  }

  private void skewed(String label, int gap) {
    results.accept(
        forked(
                "Sends",
                "skewed among 16,384 unaligned regions, " + label,
                "ns",
                Contender.jmh(
                    OURS,
                    SkewedBenchmark.class,
                    "send",
                    options -> options.param("device", device).param("gap", String.valueOf(gap))),
                Contender.program(UCX, "rcache_skewed", gap))
            .target(UCX, 2));
  }

  private void sends(String label, String method, int open, int senders, double target) {
    Contender ucx =
        method.equals("handed")
            ? Contender.program(UCX, "rcache_send", open, senders, method)
            : Contender.program(UCX, "rcache_send", open, senders);
    results.accept(
        forked(
                "Sends",
                label + ", " + open + " open",
                "ns",
                sender(method, open, senders, "known"),
                ucx)
            .target(UCX, target));
  }

  private Contender sender(String method, int open, int senders, String policy) {
    return Contender.jmh(
        OURS,
        SendBenchmark.class,
        method,
        options ->
            options
                .param("device", device)
                .param("open", String.valueOf(open))
                .param("policy", policy)
                .threads(senders));
  }

  private void lease() {
    results.accept(
        forked(
            "Sends with a lease",
            "64 open",
            "ns",
            Contender.jmh(
                OURS,
                LeaseBenchmark.class,
                "byAddress",
                options -> options.param("device", device)),
            Contender.program(UCX, "rcache_send", 64, 1)));
  }

  private void release() {
    String release = "the last release";
    for (String loop : List.of("lease", "slot", "buffer", "netty", "key")) {
      List<Contender> both =
          List.of(
              Contender.loop(OURS, loop, device, false),
              Contender.loop(release, loop, device, true));
      results.accept(
          Comparison.measure(
                  "Beside the last release, in one JVM", loop, "ns", 0, Math.min(rounds, 9), both)
              .target(release, 1));
    }
  }

  private void pool() {
    takes("1 thread", "takeAndClose", 1);
    takes("2 threads", "takeAndClose", 2);
    takes("closed by another thread", "handed", 2);
  }

  private void takes(String label, String method, int users) {
    BiFunction<String, String, Contender> from =
        (name, allocator) ->
            Contender.jmh(
                name,
                PoolBenchmark.class,
                method,
                options ->
                    options.param("device", device).param("allocator", allocator).threads(users));
    String pooled = "Netty, pooled";
    String adaptive = "Netty, adaptive";
    results.accept(
        forked(
                "Take, write and close a buffer",
                label,
                "ns",
                from.apply(OURS, "mkey4j"),
                from.apply(pooled, "pooled"))
            .target(pooled, users == 1 ? 2 : 0));
    results.accept(
        forked(
                "The same from our Netty allocator",
                label,
                "ns",
                from.apply(OURS, "ours"),
                from.apply(pooled, "pooled"),
                from.apply(adaptive, "adaptive"),
                from.apply("ours, zeroed for a peer", "oursZeroed"))
            .target(pooled, users == 1 ? 1.5 : 1)
            .target(adaptive, 1));
  }

  private void channel() {
    String inC = "C, through libmlx5";
    String tcp = "Netty's NIO on loopback TCP";
    results.accept(
        forked(
                "Messages on a Connection",
                "64 bytes, in batches of 64",
                "ns",
                Contender.jmh(
                    OURS,
                    MessageBenchmark.class,
                    "batches",
                    options -> options.param("device", device)),
                Contender.program(inC, "send_messages", device))
            .target(inC, 0.9));
    results.accept(
        forked(
                "Netty channels",
                "processor time for a stream of 1 MiB buffers",
                "us",
                new Contender(OURS, () -> Map.of(Contender.TIME, ChannelWork.stream(device))),
                new Contender(tcp, () -> Map.of(Contender.TIME, ChannelWork.stream(null))))
            .target(tcp, 3));
    results.accept(
        forked(
            "Netty channels",
            "the round trip of 64 bytes",
            "us",
            new Contender(OURS, () -> Map.of(Contender.TIME, ChannelWork.roundTrip(device))),
            new Contender(tcp, () -> Map.of(Contender.TIME, ChannelWork.roundTrip(null)))));
  }

  private void huge() {
    Workload work = new Workload(device, GIB, false, false, false);
    results.accept(
        compare(
                "Untouched, with ksm.huge_pages=yes",
                work,
                work.ours(OURS, "registerWithAdvice", "auto"),
                work.ucx(UCX, 0),
                work.ucx(UCX_THREADS, threads))
            .target(UCX, 4));
  }

  private void sizes() {
    // Enough small registrations for the compiler to finish with them.
    Comparison.measure(
        "", "", "", 10, 0, List.of(new Workload(device, 4 * KIB, true, false, false).ours()));
    for (boolean resident : new boolean[] {false, true}) {
      for (long size :
          quick
              ? List.of(4 * KIB, MIB, 32 * MIB)
              : List.of(4 * KIB, 64 * KIB, MIB, 4 * MIB, 8 * MIB, 16 * MIB, 32 * MIB, 128 * MIB)) {
        Workload work = new Workload(device, size, resident, false, false);
        results.accept(
            compare(
                    resident
                        ? "Resident, against one ibv_reg_mr"
                        : "Untouched, against one ibv_reg_mr",
                    work,
                    work.ours(),
                    work.c(C_ONE, 1))
                .derive(ALLOWANCE, C_ONE, time -> time * 1.1 + 0.001)
                .target(ALLOWANCE, 1));
      }
    }
  }

  private void untouched() {
    for (long size :
        quick ? List.of(256 * MIB, GIB) : List.of(256 * MIB, 800 * MIB, GIB, 2 * GIB, 8 * GIB)) {
      Comparison result =
          againstAll("Untouched", new Workload(device, size, false, false, false))
              .target(UCX_THREADS, 1)
              .target(C_THREADS, 0.95);
      results.accept(size <= 2 * GIB ? result.target(UCX, 1.6) : result);
    }
    results.accept(againstAll("Untouched", new Workload(device, GIB, false, true, false)));
  }

  private void resident() {
    String group = "Resident, register plus release";
    for (long size : quick ? List.of(GIB) : List.of(GIB, 8 * GIB)) {
      results.accept(
          againstAll(group, new Workload(device, size, true, false, true))
              .target(UCX_THREADS, 0.95));
    }
    results.accept(
        againstAll(group, new Workload(device, GIB, true, true, true)).target(UCX_THREADS, 0.95));
  }

  private void threads() {
    Workload work = new Workload(device, quick ? 256 * MIB : GIB, false, false, false);
    for (int count = 1; count < 2 * threads; count *= 2) {
      int used = Math.min(count, threads);
      results.accept(
          Comparison.measure(
              "Threads, " + work.label() + " untouched",
              String.valueOf(used),
              "ms",
              1,
              rounds,
              List.of(work.ours(OURS, "register", String.valueOf(used)), work.c(C_THREADS, used))));
    }
  }

  private void allocate() {
    Workload work = new Workload(device, quick ? GIB : 2 * GIB, false, false, false);
    String plain = "mmap plus ibv_reg_mr";
    results.accept(
        compare(
                "Allocate and register",
                work,
                work.ours(OURS, "allocate", "auto"),
                work.c(plain, 1),
                work.ucx("UCX's own allocation", 0, "allocate"))
            .target(plain, 5));
  }

  private void cache() {
    // Regions and threads.
    int[][] shapes =
        quick ? new int[][] {{1024, 1}} : new int[][] {{1024, 1}, {65536, 1}, {1024, 2}};
    for (int[] shape : shapes) {
      Contender ucx = Contender.program(UCX, "rcache_hit", shape[0], shape[1]);
      results.accept(
          forked(
              "Cache hit",
              "regions: %s, threads: %s".formatted(shape[0], shape[1]),
              "ns",
              hit(OURS, shape[0], shape[1]),
              ucx));
    }
    Contender jucx =
        Contender.jmh(
            "JUCX",
            JucxBenchmark.class,
            "hit",
            options ->
                options.jvmArgsAppend(
                    "-Djava.library.path=" + System.getProperty("bench.ucx") + "/lib"));
    results.accept(
        forked("Cache hit, against JUCX", "regions: 1, threads: 1", "ns", hit(OURS, 1, 1), jucx));
  }

  private void gpu() {
    BiFunction<String, String, Contender> from =
        (name, memory) ->
            Contender.jmh(
                name,
                AttachedGpuBenchmark.class,
                "send",
                options -> options.param("device", device).param("memory", memory));
    String host = "host memory";
    results.accept(
        forked(
                "Sends from an attached pool",
                "512 MiB, 64 open",
                "ns",
                from.apply("CUDA memory", "gpu"),
                from.apply(host, "host"))
            .target(host, 0.5));
    importedGpu();
  }

  private void importedGpu() {
    String group = "Open and register another JVM's CUDA memory";
    try (KeyDomain domain = KeyDomain.open(device);
        GpuBridge bridge = GpuBridge.on(domain);
        GpuBuffer buffer = bridge.gpus(Vendor.CUDA).get(0).allocate(2 * MIB);
        GpuExport export = bridge.export(buffer.address(), buffer.length())) {
      String token = HexFormat.of().formatHex(export.token());
      BiFunction<String, String, Contender> with =
          (name, size) ->
              Contender.jmh(
                  name,
                  GpuBenchmark.class,
                  "openAndAcquire",
                  options ->
                      options
                          .param("device", device)
                          .param("token", token)
                          .param("cacheSize", size));
      results.accept(
          forked(group, "2 MiB", "us", with.apply("cached", "64"), with.apply("uncached", "0")));
    } catch (RdmaException noGpu) {
      results.accept(
          forked(
              group,
              "2 MiB",
              "us",
              new Contender(
                  "cached",
                  () -> {
                    throw noGpu;
                  })));
    }
  }

  private void logging() {
    // The no-operation logger's check is a constant, which the compiler removes.
    Contender silent =
        hit(
            "no logging",
            1024,
            1,
            "-Dslf4j.internal.verbosity=ERROR",
            "-Dslf4j.provider=org.slf4j.helpers.NOP_FallbackServiceProvider");
    results.accept(
        forked(
                "Cache hit with trace off",
                "1024 regions",
                "ns",
                hit("with Logback", 1024, 1),
                silent)
            .derive("no logging + 2 ns", "no logging", time -> time + 2)
            .target("no logging + 2 ns", 1));
  }

  private Contender hit(String name, int regions, int hitters, String... jvmOptions) {
    return Contender.jmh(
        name,
        CacheBenchmark.class,
        "hit",
        options ->
            options
                .param("device", device)
                .param("regions", String.valueOf(regions))
                .threads(hitters)
                .jvmArgsAppend(jvmOptions));
  }

  private Comparison againstAll(String group, Workload work) {
    return compare(
        group,
        work,
        work.ours(),
        work.c(C_ONE, 1),
        work.c(C_THREADS, threads),
        work.ucx(UCX, 0),
        work.ucx(UCX_THREADS, threads));
  }

  private Comparison compare(String group, Workload work, Contender... contenders) {
    return Comparison.measure(
        group,
        work.label(),
        "ms",
        work.vast() && work.resident() ? 0 : 1,
        work.vast() ? Math.min(rounds, 5) : rounds,
        List.of(contenders));
  }

  // A forked benchmark warms itself up.
  private Comparison forked(String group, String label, String unit, Contender... contenders) {
    return Comparison.measure(group, label, unit, 0, jmhRounds, List.of(contenders));
  }
}
