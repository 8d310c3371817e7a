package io.mkey4j.bench;

import java.util.Arrays;
import java.util.List;

/**
 * Measures every contender once in each round, and takes ratios within a round, so that a machine
 * whose speed drifts affects both sides. The order reverses from round to round.
 */
final class PairedRuns {
  private final List<Contender> contenders;
  private final double[][] times;

  private PairedRuns(List<Contender> contenders, int rounds) {
    this.contenders = contenders;
    times = new double[contenders.size()][rounds];
  }

  /** The first contender is ours, and the rest are its baselines. */
  static PairedRuns measure(int rounds, Contender... contenders) throws Exception {
    PairedRuns runs = new PairedRuns(List.of(contenders), rounds);
    for (int round = 0; round < rounds; round++) {
      System.err.printf("round %s of %s%n", round + 1, rounds);
      for (int turn = 0; turn < contenders.length; turn++) {
        int index = round % 2 == 0 ? turn : contenders.length - 1 - turn;
        runs.times[index][round] = contenders[index].time().call();
      }
    }
    return runs;
  }

  /** Our speed as a multiple of that of the contender at {@code index}. */
  Spread speedOver(int index) {
    double[] ratios = new double[times[0].length];
    Arrays.setAll(ratios, round -> times[index][round] / times[0][round]);
    return Spread.of(ratios);
  }

  String table(String unit) {
    String row = "%-28s %-26s %s%n";
    StringBuilder table = new StringBuilder();
    table.append("median (least to most) of %s rounds%n".formatted(times[0].length));
    table.append(row.formatted("", unit, "our speed over it"));
    for (int i = 0; i < contenders.size(); i++) {
      table.append(
          row.formatted(contenders.get(i).name(), Spread.of(times[i]), i == 0 ? "" : speedOver(i)));
    }
    return table.toString();
  }
}
