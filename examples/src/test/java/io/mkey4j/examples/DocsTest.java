package io.mkey4j.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.examples.Example.Needs;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.internal.util.SystemFiles;
import io.mkey4j.verbs.internal.util.Threads;
import java.io.IOException;
import java.net.ServerSocket;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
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
        "post(address, 12345); | local key",
        "send(peerKey); | reaches further",
        "memory.close(); send(peerKey); | key"
      })
  void aWrongExampleFails(String code, String message) {
    Example example = Example.in("page.md", "Text\n```java\n" + code + "\n```\n").get(0);
    assertThatThrownBy(() -> example.run(folder)).hasMessageContaining(message);
  }

  @Test
  @Tag("contract")
  void theReadmesPoolExampleSendsAnExactKey() throws IOException {
    assertRuns(containing("domain.pool(").replacing("KeyDomain.open()", "openOnRig()"));
  }

  @Test
  void theTransferProgramMovesBytesBetweenTwoProcessesOnTheSimulator() throws Exception {
    runAsTwoProcesses("sim");
  }

  // Each process has a stand-in of its own.
  @Test
  @Tag("standin")
  void theTransferProgramMovesBytesBetweenTwoThreadsOnTheStandIn() throws Exception {
    runOnTwoThreads(containing("class Transfer"));
  }

  @Test
  @Tag("softroce")
  void theTransferProgramMovesBytesBetweenTwoProcesses() throws Exception {
    runAsTwoProcesses("auto");
  }

  private void runAsTwoProcesses(String device) throws Exception {
    containing("class Transfer").compile(folder);
    int port = freePort();
    Process owner =
        ChildJvm.of(Launcher.class, folder.toString(), "" + port)
            .env("MKEY4J_VERBS_DEVICE", device)
            .start();
    try {
      while (owner.isAlive() && !isListening(port)) {
        owner.waitFor(200, TimeUnit.MILLISECONDS);
      }
      ProcessResult reader =
          ChildJvm.of(Launcher.class, folder.toString(), "" + port, "127.0.0.1")
              .env("MKEY4J_VERBS_DEVICE", device)
              .run();

      assertThat(reader.stdout()).as(reader.stderr()).endsWith("42\n");
      assertThat(owner.waitFor()).isZero();

    } finally {
      owner.destroyForcibly();
    }
  }

  /** Runs the docs' class from the folder in its first argument. */
  static final class Launcher {
    public static void main(String[] arguments) throws Exception {
      var loader = new URLClassLoader(new URL[] {Path.of(arguments[0]).toUri().toURL()});
      var main = loader.loadClass("Block$1Transfer").getMethod("main", String[].class);
      main.setAccessible(true);
      main.invoke(null, (Object) Arrays.copyOfRange(arguments, 1, arguments.length));
    }
  }

  private void runOnTwoThreads(Example program) throws Exception {
    program
        .replacing(
            "System.out.println(memory.view().getLong());",
            "if (memory.view().getLong() != 42) throw new AssertionError();")
        .compile(folder);
    int port = freePort();
    FutureTask<Object> owner =
        new FutureTask<>(
            () -> {
              Launcher.main(new String[] {folder.toString(), "" + port});
              return null;
            });
    Threads.daemon("owner", owner).start();
    while (!owner.isDone() && !isListening(port) && !Thread.interrupted()) {
      Thread.onSpinWait();
    }
    Launcher.main(new String[] {folder.toString(), "" + port, "127.0.0.1"});
    owner.get();
  }

  private static int freePort() throws IOException {
    try (ServerSocket free = new ServerSocket(0)) {
      return free.getLocalPort();
    }
  }

  private static boolean isListening(int port) {
    return Stream.of("tcp", "tcp6")
        .flatMap(table -> SystemFiles.lines(Path.of("/proc/net", table)).stream())
        .anyMatch(line -> line.matches(".*:%04X \\S+ 0A .*".formatted(port)));
  }

  private static Example containing(String words) throws IOException {
    return Example.all().stream()
        .filter(example -> example.code().contains(words))
        .findFirst()
        .orElseThrow();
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
