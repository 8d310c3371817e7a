package io.mkey4j.ksm.internal.watch;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.LogCapture;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.slf4j.event.Level;

@Tag("standin")
class WatcherStartTest {
  @Test
  void aStartThatFailedIsTriedAgainAndItsCauseIsLoggedOnce() {
    Queue<String> obstacles = new ArrayDeque<>(List.of("EMFILE", "EMFILE"));
    WatcherStart start =
        new WatcherStart(() -> Optional.ofNullable(obstacles.poll()).or(WatchProbe::obstacle));
    try (LogCapture log = LogCapture.of("io.mkey4j", Level.WARN)) {
      assertThat(start.watcher()).isNull();
      assertThat(start.watcher()).isNull();
      assertThat(start.watcher()).isNotNull().isSameAs(start.watcher());
      assertThat(log.lines()).singleElement().asString().contains("EMFILE");
    }
  }
}
