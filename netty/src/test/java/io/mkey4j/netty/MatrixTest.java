package io.mkey4j.netty;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ProcessResult;
import java.io.File;
import java.net.URISyntaxException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs our tests and Netty's in a JVM for each version of Netty, with and without Unsafe. */
class MatrixTest {
  @ParameterizedTest
  @CsvSource({"4.1, true", "4.1, false", "4.2, true", "4.2, false"})
  void onTheBuildsJava(String netty, boolean unsafe) throws URISyntaxException {
    assertPasses(Runtime.version().feature(), netty, unsafe);
  }

  @Tag("java25")
  @ParameterizedTest
  @CsvSource({"4.1, true", "4.1, false", "4.2, true", "4.2, false"})
  void onJava25(String netty, boolean unsafe) throws URISyntaxException {
    assertPasses(25, netty, unsafe);
  }

  // ChildJvm cannot change the class path.
  private static void assertPasses(int java, String netty, boolean unsafe)
      throws URISyntaxException {
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-ea",
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "--enable-native-access=ALL-UNNAMED",
                "-Dio.netty.noUnsafe=" + !unsafe));
    if (java >= 23) {
      command.add("--sun-misc-unsafe-memory-access=" + (unsafe ? "allow" : "deny"));
    }
    command.addAll(List.of("-cp", classPath(netty), MatrixChild.class.getName()));

    ProcessResult child = ProcessResult.of(new ProcessBuilder(command), Duration.ofSeconds(110));
    assertThat(child.exitCode()).as(child.stderr()).isZero();
    assertThat(child.stdout())
        .contains("java=%s unsafe=%s netty=%s.".formatted(java, unsafe, netty))
        .containsPattern("passed=[4-9]\\d\\d ");
    child
        .stdout()
        .lines()
        .filter(line -> line.matches("(java|passed)=.*"))
        .forEach(System.out::println);
  }

  private static String classPath(String netty) throws URISyntaxException {
    String own = System.getProperty("java.class.path");
    if (netty.equals("4.2")) {
      return own;
    }
    Path classes =
        Path.of(MatrixTest.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    return Stream.concat(
            Stream.of(classes.resolveSibling("netty-" + netty) + "/*"),
            Stream.of(own.split(File.pathSeparator, -1))
                .filter(entry -> !entry.contains("/io/netty/")))
        .collect(joining(File.pathSeparator));
  }
}
