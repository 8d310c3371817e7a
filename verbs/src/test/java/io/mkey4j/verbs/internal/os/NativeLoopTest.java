package io.mkey4j.verbs.internal.os;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class NativeLoopTest {
  @ParameterizedTest
  @CsvSource({"2.17, glibc 2.17", "2.99, glibc 2.99", "3.30, glibc 3.30", "'', another libc"})
  void anUntestedLibcIsRefusedByName(String version, String named) {
    assertThat(NativeLoop.obstacleIn(version).orElseThrow()).endsWith("this is " + named);
  }

  @Test
  void aTestedOneIsNot() {
    assertThat(NativeLoop.obstacleIn("2.36")).isEmpty();
  }
}
