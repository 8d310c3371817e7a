package io.mkey4j.testkit;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

class LogCaptureTest {
  @Test
  void linesAreFormattedAndTheLevelComesBack() {
    Logger logger = LoggerFactory.getLogger("captured.below");
    try (LogCapture capture = LogCapture.of("captured", Level.DEBUG)) {
      logger.debug("a {}", 1);
      logger.trace("b");
      assertThat(capture.lines()).containsExactly("a 1");
    }
    assertThat(logger.isWarnEnabled()).isFalse();
  }
}
