package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.cli.internal.report.SelftestReport;
import io.mkey4j.cli.internal.selftest.Control;
import io.mkey4j.cli.internal.selftest.KeyCase;
import io.mkey4j.cli.internal.selftest.KeyVerifier;
import io.mkey4j.cli.internal.selftest.LocalChecks;
import io.mkey4j.cli.internal.selftest.Outcome;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.Settings;
import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.mlx5.internal.umr.UmrQueue;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SelftestCommandTest {
  @Test
  void theSimulatorPassesEveryFirmwareRule(@TempDir Path folder) throws Exception {
    Path file = folder.resolve("report.xml");
    ProcessResult result = Tool.run("selftest --device sim --junit " + file);
    assertThat(result.exitCode()).as(result.stdout()).isZero();
    assertThat(result.stdout())
        .contains("the simulator", "passed   strategy.chunked")
        .doesNotContain("skipped  firmware");
    var xml = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(file.toFile());
    assertThat(xml.getElementsByTagName("testcase").getLength())
        .isGreaterThan(KeyCase.all().size());
    assertThat(xml.getElementsByTagName("failure").getLength()).isZero();
  }

  @Test
  void aMissingDeviceFailsWithAReport() {
    ProcessResult result = Tool.run("selftest --device nosuch0 --json");
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout()).contains("\"passed\": false");
  }

  @Test
  @Tag("standin")
  void theSimulatorIsNoFallback(@TempDir Path empty) {
    ProcessResult result =
        ChildJvm.of(Main.class, "selftest", "--set", "mlx5.devx=yes")
            .env("SYSFS_PATH", empty.toString())
            .run();
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout()).contains("failed   setup").doesNotContain("simulated");
  }

  @Test
  void aRequiredSkipFails() {
    String noKsm = "selftest --device sim --set mlx5.devx=no";
    assertThat(Tool.succeed(noKsm).stdout()).contains("skipped  strategy.chunked");
    ProcessResult result = Tool.run(noKsm + " --require ksm");
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout()).containsPattern("failed +strategy.chunked +required, but");
  }

  @Test
  void aWrongEntryInAKeyFails() {
    // The second entry points 64 bytes too far.
    String report = runWith(command -> command.putLong(296, command.getLong(296) + 64));
    assertThat(report)
        .containsPattern("failed +strategy.chunked .*wrong bytes")
        .containsPattern("failed +firmware.padded-window .*wrong bytes")
        .contains("passed   strategy.direct");
  }

  @Test
  void aRefusedCommandIsShownAndAFallbackDoesNotPass() {
    // Clears the queue pair number, which must be all ones.
    String report = runWith(command -> command.putShort(20, (short) 0));
    assertThat(report)
        .containsPattern("failed +strategy.chunked")
        .containsPattern("syndrome 0x\\w+, command 02000000");
  }

  @Test
  void aStrangerOnTheControlChannelIsRefused() throws IOException {
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Control control =
            Control.connect(
                (InetSocketAddress) server.getLocalSocketAddress(), Duration.ofSeconds(30));
        Socket stranger = server.accept()) {
      stranger.getOutputStream().write(new byte[] {'M', 'K', 'S', 1, 0, 0, 0});
      assertThat(Outcome.of("x", true, () -> control.receive().toString()).detail())
          .contains("version 2");
    }
  }

  @Test
  @Tag("standin")
  void theStandInMovesBytesThroughEveryIndirectKey() {
    assertThat(Tool.succeed("selftest --require ksm").stdout())
        .contains(
            "passed   strategy.chunked",
            "passed   lkey.chunked",
            "passed   message",
            "passed   key.gathered",
            "passed   key.pooled",
            "passed   bytes-moved",
            " 0 failed")
        .doesNotContain("skipped  firmware.");
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({
    "1, padded-window",
    "2, klm-exact",
    "3, window-origin",
    "4, spare-entry",
    "5, unaligned-children",
    "6, klm-any-iova",
    "7, nested-keys",
    "8, longest-list",
    "9, atomic-alignment",
    "10, shifted-atomic",
    "11, narrower-rights",
    "12, destroy-revokes",
    "13, placeholder-parking",
    "14, chosen-index",
    "15, export-import",
    "16, flush-key",
    "17, local-children",
    "18, pooled-bind",
    "19, pooled-nested",
    "20, pooled-invalidate",
    "21, pooled-tags",
    "22, pooled-any-iova",
    "23, pooled-high-iova",
    "24, pooled-local-children",
    "25, local-children",
    "26, pooled-rights",
    "27, pooled-query"
  })
  void firmwareThatBreaksARuleFailsItsCheck(String flaw, String rule) {
    ProcessResult result = ChildJvm.of(Main.class, "selftest").env("STANDIN_FLAW", flaw).run();
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout())
        .contains("failed   firmware." + rule, "passed   strategy.direct")
        .containsPattern("rules refuted:(.*,)? " + rule + "(,|\\R)");
  }

  @Test
  @Tag("standin")
  void theReportGivesEachRuleAVerdictAndDescribesTheHost(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("report.json");
    ChildJvm.of(Main.class, "selftest", "--device", "192.0.2.1", "--report", file.toString())
        .env("STANDIN_FLAW", "7")
        .env("STANDIN_NO_EXPORT", "1")
        .run();

    JsonObject report = JsonParser.parseString(Files.readString(file)).getAsJsonObject();
    Map<String, String> verdicts = new HashMap<>();
    report
        .getAsJsonArray("rules")
        .forEach(
            rule ->
                verdicts.put(
                    rule.getAsJsonObject().get("name").getAsString(),
                    rule.getAsJsonObject().get("verdict").getAsString()));

    assertThat(verdicts)
        .containsEntry("klm-exact", "confirmed")
        .containsEntry("nested-keys", "refuted")
        .containsEntry("export-import", "not tried")
        .containsEntry("relaxed-only", "not tried");
    report.getAsJsonArray("checks").asList().stream()
        .map(check -> check.getAsJsonObject().get("name").getAsString())
        .filter(name -> name.startsWith("firmware."))
        .forEach(name -> assertThat(verdicts).containsKey(name.substring("firmware.".length())));
    assertThat(report.get("rules_are_of_a_card").getAsBoolean()).isFalse();
    assertThat(report.get("port").getAsString()).startsWith("2, GID index 3");
    assertThat(report.get("info").toString())
        .contains("\"numa_node\":0", "\"addresses\":[\"192.0.2.1\"", "\"connects\":true");
  }

  @Test
  @Tag("standin")
  void aFailedTrialOfPooledKeysFailsItsCheck() {
    ProcessResult result = ChildJvm.of(Main.class, "selftest").env("STANDIN_FLAW", "20").run();
    assertThat(result.stdout()).containsPattern("failed +key.pooled .*the trial of a pooled key");
  }

  @Test
  @Tag("standin")
  void firmwareThatRefusesTheQuerySkipsOnlyThatCheck() {
    ProcessResult result =
        ChildJvm.of(Main.class, "selftest", "--require", "ksm").env("STANDIN_NO_QUERY", "1").run();
    assertThat(result.exitCode()).as(result.stdout()).isZero();
    assertThat(result.stdout()).contains("skipped  firmware.pooled-query", "passed   key.pooled");
  }

  @Test
  @Tag("standin")
  void firmwareThatAnnouncesNoBindsSkipsThePooledChecks() {
    ProcessResult result =
        ChildJvm.of(Main.class, "selftest", "--require", "ksm")
            .env("STANDIN_NO_INDIRECT_UMR", "1")
            .run();
    assertThat(result.exitCode()).as(result.stdout()).isZero();
    assertThat(result.stdout()).contains("skipped  firmware.pooled-bind");
  }

  @Test
  @Tag("standin")
  void firmwareWithOnlyRelaxedOrderingPasses() {
    ProcessResult result =
        ChildJvm.of(Main.class, "selftest", "--require", "ksm")
            .env("STANDIN_RELAXED_ONLY", "1")
            .run();
    assertThat(result.stdout()).containsPattern("rules confirmed:.* relaxed-only");
    assertThat(result.exitCode()).as(result.stdout()).isZero();
  }

  @Test
  @Tag("standin")
  void firmwareThatRefusesKlmListsFails() {
    ProcessResult result =
        ChildJvm.of(Main.class, "selftest", "--require", "ksm").env("STANDIN_NO_KLM", "1").run();
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout())
        .contains("passed   strategy.chunked", "failed   firmware.klm-exact");
  }

  @Test
  @Tag("standin")
  void aRunThatMovesNoByteFails() {
    ProcessResult result = ChildJvm.of(Main.class, "selftest").env("STANDIN_NO_QUEUES", "1").run();
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout())
        .contains("stand-in", "has no queue pairs", "failed   bytes-moved", " 1 failed");
    assertThat(Tool.succeed("info").stdout()).contains("the ConnectX stand-in");
  }

  @Test
  @Tag("gpu")
  void eachStandInGpuPassesOnTheSimulator() {
    assertThat(
            Tool.succeed(
                    "selftest --device sim --require cuda,hip,ze --set gpu.hip.library=%s/hip5/libamdhip64.so.5"
                        .formatted(System.getenv("GPU_STANDIN_DIR")))
                .stdout())
        .contains("passed   gpu.cuda", "passed   gpu.hip", "passed   gpu.ze", "a stand-in");
  }

  @Test
  @Tag("softroce")
  void softRocePasses() {
    assertThat(Tool.succeed("selftest --require verbs").stdout())
        .contains(
            "Soft-RoCE",
            "RoCE v2",
            "passed   key.grant-only",
            "passed   key.atomic",
            "passed   lkey.direct",
            "skipped  strategy.chunked");
  }

  @Test
  @Tag("softroce")
  void twoProcessesProveEachOthersKeys() throws Exception {
    Process listener = ChildJvm.of(Main.class, "selftest", "--listen", "127.0.0.1:0").start();
    try {
      String said =
          listener
              .errorReader()
              .lines()
              .filter(line -> line.startsWith("Listening on "))
              .findFirst()
              .orElseThrow();
      assertThat(
              Tool.succeed("selftest --connect " + said.substring("Listening on ".length()))
                  .stdout())
          .contains("ffff:c000:0201), RoCE v2", "passed   peer.key.atomic", "passed   serve");
      assertThat(listener.inputReader().lines())
          .anyMatch(line -> line.startsWith("passed   peer.key.grant"));
      assertThat(listener.waitFor()).isZero();
    } finally {
      listener.destroyForcibly();
    }
  }

  /** Runs the checks on a simulator that gets a damaged command for each key of several entries. */
  private static String runWith(Consumer<ByteBuffer> damage) {
    Pd real = Pd.of(SimulatedDevice.builder().build().protectionDomain());
    DevxChannel channel = ((DevxChannel.Source) real).devx();
    DevxChannel faulty =
        new DevxChannel() {
          @Override
          public void query(Handle object, byte[] in, byte[] out) {
            throw new UnsupportedOperationException();
          }

          @Override
          public int pdn() {
            return channel.pdn();
          }

          @Override
          public void general(byte[] in, byte[] out) {
            channel.general(in, out);
          }

          @Override
          public Handle create(byte[] in, byte[] out) {
            if (in.length >= 304) {
              damage.accept(ByteBuffer.wrap(in));
            }
            return channel.create(in, out);
          }
        };
    Pd pd =
        (Pd)
            Proxy.newProxyInstance(
                Pd.class.getClassLoader(),
                new Class<?>[] {
                  Pd.class, DevxChannel.Source.class, UmrQueue.Source.class, Peer.Source.class
                },
                (proxy, method, arguments) -> {
                  try {
                    return method.getName().equals("devx")
                        ? faulty
                        : method.invoke(real, arguments);
                  } catch (InvocationTargetException e) {
                    throw e.getCause();
                  }
                });
    try (Peer peer = QueuePeer.open(real).orElseThrow()) {
      Settings settings = Settings.load();
      return new SelftestReport(
              Map.of(),
              new LocalChecks(pd, settings, List.of(), new KeyVerifier(peer, true))
                  .run(Features.probe(settings)))
          .text();
    } finally {
      real.close();
    }
  }

  @Test
  void controlCharactersInADevicesNameLeaveTheJunitFileWellFormed(@TempDir Path scratch)
      throws Exception {
    Path xml = scratch.resolve("odd.xml");
    Main.run(
        new PrintWriter(new StringWriter()),
        new PrintWriter(new StringWriter()),
        "selftest",
        "--device",
        "\033[1mnone",
        "--junit",
        xml.toString());
    assertThat(
            javax.xml.parsers.DocumentBuilderFactory.newInstance()
                .newDocumentBuilder()
                .parse(xml.toFile())
                .getElementsByTagName("failure")
                .item(0)
                .getAttributes()
                .getNamedItem("message")
                .getNodeValue())
        .contains("\\u001b[1mnone");
  }
}
