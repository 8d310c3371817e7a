package io.mkey4j.bench;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonParser;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ComparisonTest {
  private final StringBuilder order = new StringBuilder();

  @Test
  void ratiosAreTakenWithinShuffledRoundsAndWarmUpsDoNotCount() {
    Comparison runs =
        Comparison.measure(
            "g",
            "l",
            "ms",
            1,
            4,
            List.of(
                scripted("a", 99.0, 1.0, 10.0, 2.0, 1.0), scripted("b", 1.0, 4.0, 10.0, 4.0, 3.0)));
    assertThat(runs.speedOver("b")).contains(new Spread(2.5, 1, 4));
    assertThat(order).hasToString("abbaabbaab");
    assertThat(runs.target("b", 2.5).text()).contains("met");
    assertThat(runs.target("b", 2.6).text()).contains("MISSED");
  }

  @Test
  void aPeerThatFailsIsListedAsNotRunAndTheReportStandsAlone(@TempDir Path folder)
      throws IOException {
    Contender absent =
        new Contender(
            "peer",
            () -> {
              throw new IOException("not </script> installed");
            });
    Comparison runs =
        Comparison.measure("g", "l", "ms", 0, 1, List.of(scripted("a", 1.0), absent))
            .target("peer", 1);
    assertThat(runs.text()).contains("not run: not </script> installed").doesNotContain("met");

    new Report(Pd.of(SimulatedDevice.builder().build().protectionDomain()))
        .write(List.of(runs), folder);

    assertThat(
            JsonParser.parseString(Files.readString(folder.resolve("report.json")))
                .getAsJsonObject()
                .getAsJsonArray("comparisons"))
        .containsExactly(runs.json());
    assertThat(Files.readString(folder.resolve("report.html")))
        .contains("echarts", "not_run")
        .doesNotContain("<script src", "not </script>");
  }

  private Contender scripted(String name, Double... times) {
    Iterator<Double> next = List.of(times).iterator();
    return new Contender(
        name,
        () -> {
          order.append(name);
          return Map.of(Contender.TIME, next.next());
        });
  }
}
