package io.mkey4j.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.examples.Example.Needs;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class DocsTest {
  @TempDir Path folder;

  @ParameterizedTest
  @MethodSource("forTheSimulator")
  void anExampleRunsOnTheSimulator(Example example) {
    assertRuns(example);
  }

  @ParameterizedTest
  @MethodSource("forADevice")
  void anExampleForADeviceCompiles(Example example) throws IOException {
    example.compile(folder);
    assertThat(folder.resolve("Block.class")).exists();
  }

  @Tag("gpu")
  @ParameterizedTest
  @MethodSource("forADevice")
  void anExampleForADeviceRunsOnTheStandIns(Example example) {
    assertRuns(example);
  }

  @Tag("java25")
  @ParameterizedTest
  @MethodSource("forJava25")
  void anExampleRunsOnJava25(Example example) {
    assertRuns(example);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "domain.noSuchMethod(); | page.md:3",
        "assert length == 0 : \"untrue\"; | untrue",
        "post(address, 12345); | 12345",
        "pool.close(); send(peerKey); | key"
      })
  void aWrongExampleFails(String code, String message) {
    Example example = Example.in("page.md", "Text\n```java\n" + code + "\n```\n").get(0);
    assertThatThrownBy(() -> example.run(folder)).hasMessageContaining(message);
  }

  private void assertRuns(Example example) {
    try {
      example.run(folder);
    } catch (Exception | AssertionError e) {
      throw new AssertionError(example + ": " + e, e);
    }
  }

  static List<Example> forTheSimulator() throws IOException {
    return needing(Needs.SIMULATOR);
  }

  static List<Example> forADevice() throws IOException {
    return needing(Needs.DEVICE);
  }

  static List<Example> forJava25() throws IOException {
    return needing(Needs.JAVA_25);
  }

  private static List<Example> needing(Needs needs) throws IOException {
    return Example.all().stream().filter(example -> example.needs() == needs).toList();
  }
}
