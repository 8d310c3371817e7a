package io.mkey4j.bench;

import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;

/** The sections on a peer's keys, with their targets. */
final class KeySections {
  private static final String IN_C = "the same requests from C";
  private static final String BLOCKING = "blocking calls";

  private final String device;
  private final int rounds;
  private final Consumer<Comparison> results;

  KeySections(String device, int rounds, Consumer<Comparison> results) {
    this.device = device;
    this.rounds = rounds;
    this.results = results;
  }

  void exact() {
    String group = "Take, remote() and close";
    int batch = ExactKeyBenchmark.IN_FLIGHT;
    results.accept(
        compare(
                group,
                "4 KiB",
                "ns",
                keys(Workload.OURS, "withKey", "no", 4096),
                Contender.program(IN_C, "bind_keys", device, 1),
                keys("zeroed, with no key", "withoutKey", "no", 4096),
                keys("with ksm.trust_peers=yes", "withKey", "yes", 4096))
            .target(IN_C, 0.95));
    results.accept(
        compare(
                group,
                "4 KiB, in batches of " + batch,
                "ns",
                keys(Workload.OURS, "inBatches", "no", 4096),
                Contender.program(IN_C, "bind_keys", device, batch))
            .target(IN_C, 0.9));
    results.accept(
        compare(
                group,
                "4 KiB, " + batch + " in flight on a loop",
                "ns",
                keys(Workload.OURS, "onALoop", "no", 4096),
                keys(BLOCKING, "withKey", "no", 4096),
                keys("on the domain's threads", "withCallbacks", "no", 4096))
            .target(BLOCKING, 3));
    results.accept(
        compare(
            group,
            "1 MiB",
            "ns",
            keys(Workload.OURS, "withKey", "no", 1 << 20),
            keys("zeroed, with no key", "withoutKey", "no", 1 << 20)));
    for (String method : List.of("withKey", "inBatches")) {
      results.accept(
          compare(
                  "Heap for each key",
                  method,
                  "bytes",
                  Contender.heap(Workload.OURS, ExactKeyBenchmark.class, method, shape("no", 4096)))
              .derive("the limit", Workload.OURS, bytes -> 320)
              .target("the limit", 1));
    }
  }

  void created() {
    String commands = "the two commands alone";
    BiFunction<String, String, Contender> way =
        (name, method) ->
            Contender.jmh(
                name, GrantBenchmark.class, method, options -> options.param("device", device));
    results.accept(
        compare(
                "Grant and revoke, with ksm.grants=created",
                "64 MiB",
                "us",
                way.apply(Workload.OURS, "grant"),
                way.apply(commands, "commands"),
                way.apply("registering again", "registerAgain"))
            .derive("the commands + 5 us", commands, time -> time + 5)
            .target("the commands + 5 us", 1));
  }

  void kinds() {
    for (int blocks : List.of(8, 64, 512)) {
      BiFunction<String, String, Contender> way =
          (kind, method) ->
              Contender.jmh(
                  kind,
                  KeyKindBenchmark.class,
                  method,
                  options ->
                      options
                          .param("device", device)
                          .param("blocks", String.valueOf(blocks))
                          .param("grants", kind.equals("created") ? "created" : "auto"));
      results.accept(
          compare(
              "Keys to a batch of blocks",
              blocks + " blocks",
              "us",
              way.apply("pooled", "oneEach"),
              way.apply("gathered", "oneForAll"),
              way.apply("created", "oneEach")));
    }
  }

  private Contender keys(String name, String method, String trustPeers, int length) {
    return Contender.jmh(name, ExactKeyBenchmark.class, method, shape(trustPeers, length));
  }

  private UnaryOperator<ChainedOptionsBuilder> shape(String trustPeers, int length) {
    return options ->
        options
            .param("device", device)
            .param("trustPeers", trustPeers)
            .param("length", String.valueOf(length));
  }

  // A forked benchmark warms itself up.
  private Comparison compare(String group, String label, String unit, Contender... contenders) {
    return Comparison.measure(group, label, unit, 0, rounds, List.of(contenders));
  }
}
