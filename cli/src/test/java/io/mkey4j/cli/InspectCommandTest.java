package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class InspectCommandTest {
  /** A service with no code or flag for the tool. It ends with its input. */
  static final class Service {
    public static void main(String[] args) throws IOException {
      if (args.length > 0) {
        KeyDomain domain =
            KeyDomain.open(
                Settings.defaults().with("verbs.device", "sim").with("log.show_keys", "yes"));
        PooledBuffer buffer =
            domain
                .poolBuilder(Access.REMOTE_READ)
                .name(args[0])
                .maxBytes(2 << 20)
                .initialBytes(2 << 20)
                .build()
                .take(8);
        System.out.println(Integer.toHexString(buffer.remote().rkey()));
      } else {
        System.out.println();
      }
      System.in.readAllBytes();
      System.exit(0);
    }
  }

  private Process process;
  private String rkey;

  @AfterEach
  void stop() {
    if (process != null) {
      process.destroyForcibly();
    }
  }

  @Test
  void itShowsTheHoldersOfAnotherJvmAndLeavesNoPortOpen() throws Exception {
    start("replies\u001b[2J");

    String text = Tool.succeed("inspect " + process.pid()).stdout();
    JsonObject domain =
        JsonParser.parseString(Tool.succeed("inspect --json " + process.pid()).stdout())
            .getAsJsonObject()
            .getAsJsonArray("domains")
            .get(0)
            .getAsJsonObject();

    assertThat(text)
        .contains(
            "sim in process " + process.pid() + ": 2 MiB pinned",
            "replies",
            "calls under way: none")
        .doesNotContain("\u001b", "0x" + rkey);
    assertThat(domain.get("pinned_bytes").getAsLong()).isEqualTo(2 << 20);
    assertThat(domain.getAsJsonArray("holders").get(0).getAsJsonObject().get("kind").getAsString())
        .isEqualTo("pool");
    assertThat(tcpSockets()).isEmpty();
  }

  @Test
  void aWatchEndsWithTheJvm() throws Exception {
    start("replies");
    Writer endsIt =
        new StringWriter() {
          @Override
          public void flush() {
            process.destroyForcibly();
          }
        };
    StringWriter errors = new StringWriter();

    Main.run(
        new PrintWriter(endsIt), new PrintWriter(errors), "inspect", "--watch", "" + process.pid());

    assertThat(endsIt.toString()).contains("replies");
    assertThat(errors.toString()).contains("has ended");
  }

  @Test
  void aJvmWithoutADomainIsNamedAsSuch() throws Exception {
    start();
    ProcessResult result = Tool.run("inspect " + process.pid());
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stderr()).contains("has no open key domain");
  }

  @Test
  void anotherProgramIsLeftRunning() throws Exception {
    process = new ProcessBuilder("cat").start();
    assertThat(Tool.run("inspect " + process.pid()).stderr()).contains("is not a JVM");
    assertThat(process.isAlive()).isTrue();

    process.destroyForcibly().waitFor();
    assertThat(Tool.run("inspect " + process.pid()).stderr()).contains("there is no process");
  }

  private void start(String... args) throws IOException {
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-cp",
                System.getProperty("java.class.path"),
                Service.class.getName()));
    command.addAll(List.of(args));
    process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    rkey = process.inputReader().readLine();
  }

  private List<String> tcpSockets() throws IOException {
    Path folder = Path.of("/proc/" + process.pid());
    String table =
        Files.readString(folder.resolve("net/tcp"))
            + (Files.exists(folder.resolve("net/tcp6"))
                ? Files.readString(folder.resolve("net/tcp6"))
                : "");
    return Stream.of(folder.resolve("fd").toFile().listFiles())
        .map(InspectCommandTest::targetOf)
        .filter(target -> target.startsWith("socket:"))
        .filter(socket -> table.contains(" " + socket.replaceAll("\\D", "") + " "))
        .toList();
  }

  private static String targetOf(File descriptor) {
    try {
      return Files.readSymbolicLink(descriptor.toPath()).toString();
    } catch (IOException closedMeanwhile) {
      return "";
    }
  }
}
