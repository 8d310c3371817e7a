package io.mkey4j.bench;

import static io.mkey4j.bench.RegisterBenchmark.DEVICE;
import static io.mkey4j.bench.RegisterBenchmark.RUNS;
import static io.mkey4j.bench.RegisterBenchmark.THREADS;
import static io.mkey4j.bench.RegisterBenchmark.WARMUPS;

/** {@link RegisterBenchmark} against plain C. Arguments: the C program, and the rounds. */
public final class RegisterComparison {
  private RegisterComparison() {}

  public static void main(String[] args) throws Exception {
    PairedRuns runs =
        PairedRuns.measure(
            Integer.parseInt(args[1]),
            Contender.jmh(
                "mkey4j, " + THREADS + " threads",
                RegisterBenchmark.class,
                "register",
                options -> options),
            Contender.program(
                "C, " + THREADS + " threads", args[0], DEVICE, THREADS, WARMUPS, RUNS),
            Contender.program("C, one ibv_reg_mr", args[0], DEVICE, 1, WARMUPS, RUNS));
    System.out.println("Registering 1 GiB of untouched base pages on the ConnectX stand-in");
    System.out.print(runs.table("seconds"));
  }
}
