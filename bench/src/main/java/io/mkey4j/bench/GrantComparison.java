package io.mkey4j.bench;

import java.util.stream.Stream;

/** The methods of {@link GrantBenchmark} against each other. The argument is the rounds. */
public final class GrantComparison {
  private GrantComparison() {}

  public static void main(String[] args) throws Exception {
    Contender[] ways =
        Stream.of("grant", "commands", "registerAgain")
            .map(method -> Contender.jmh(method, GrantBenchmark.class, method, options -> options))
            .toArray(Contender[]::new);
    System.out.println("Making and closing a key to 64 MiB of a pool on the ConnectX stand-in");
    System.out.print(PairedRuns.measure(Integer.parseInt(args[0]), ways).table("microseconds"));
  }
}
