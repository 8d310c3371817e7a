package io.mkey4j.bench;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Iterator;
import java.util.List;
import org.junit.jupiter.api.Test;

class PairedRunsTest {
  private final StringBuilder order = new StringBuilder();

  @Test
  void ratiosAreTakenWithinRoundsThatAlternate() throws Exception {
    PairedRuns runs =
        PairedRuns.measure(
            4, scripted("a", 1.0, 10.0, 2.0, 1.0), scripted("b", 4.0, 10.0, 4.0, 3.0));

    assertThat(runs.speedOver(1)).isEqualTo(new Spread(2.5, 1, 4));
    assertThat(order).hasToString("abbaabba");
  }

  private Contender scripted(String name, Double... times) {
    Iterator<Double> next = List.of(times).iterator();
    return new Contender(
        name,
        () -> {
          order.append(name);
          return next.next();
        });
  }
}
