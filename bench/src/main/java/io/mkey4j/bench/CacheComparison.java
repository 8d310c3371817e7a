package io.mkey4j.bench;

/** {@link CacheBenchmark} against UCX's cache. Arguments: the C program, and the rounds. */
public final class CacheComparison {
  private static final int[][] REGIONS_AND_THREADS = {
    {1024, 1}, {65536, 1}, {1024, 2}, {65536, 2}, {1, 2}, {1024, 8}
  };

  private CacheComparison() {}

  public static void main(String[] args) throws Exception {
    for (int[] shape : REGIONS_AND_THREADS) {
      PairedRuns runs =
          PairedRuns.measure(
              Integer.parseInt(args[1]),
              Contender.jmh(
                  "mkey4j",
                  CacheBenchmark.class,
                  "hit",
                  options -> options.param("regions", String.valueOf(shape[0])).threads(shape[1])),
              Contender.program("UCX", args[0], shape[0], shape[1]));
      System.out.printf("A cache hit among %s regions on %s threads%n", shape[0], shape[1]);
      System.out.println(runs.table("ns on each thread"));
    }
  }
}
