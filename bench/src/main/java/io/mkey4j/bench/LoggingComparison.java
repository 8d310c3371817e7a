package io.mkey4j.bench;

import java.util.function.BiFunction;

/** What a back end with trace off adds to a cache hit. The argument is the rounds. */
public final class LoggingComparison {
  private LoggingComparison() {}

  public static void main(String[] args) throws Exception {
    // The no-operation logger's check is a constant, which the compiler removes.
    BiFunction<String, String, Contender> with =
        (name, provider) ->
            Contender.jmh(
                name,
                CacheBenchmark.class,
                "hit",
                options ->
                    options
                        .param("regions", "1024")
                        .jvmArgsAppend(
                            "-Dslf4j.internal.verbosity=ERROR", "-Dslf4j.provider=" + provider));
    PairedRuns runs =
        PairedRuns.measure(
            Integer.parseInt(args[0]),
            with.apply("Logback, trace off", "ch.qos.logback.classic.spi.LogbackServiceProvider"),
            with.apply("no logging", "org.slf4j.helpers.NOP_FallbackServiceProvider"));
    System.out.println("A cache hit among 1024 regions");
    System.out.print(runs.table("ns"));
  }
}
