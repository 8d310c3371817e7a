package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class RegisterCommandTest {
  @Test
  void gigabyteIsChunkedCheckedAndLabelledOnTheSimulator() {
    ProcessResult result = Tool.succeed("register --device sim --size 1g");

    assertThat(result.stdout())
        .contains("strategy  chunked", "16 of up to 64 MiB", "[#]", "(simulated)")
        .contains("passed: read and written at both ends and across 15 cuts")
        .containsPattern("(?s)\nfault .*\npin .* ms\nkey .* ms\nrelease .* ms\n.*GiB/s");
    assertThat(result.stderr()).contains("pin   .................... done");
  }

  @Test
  @Tag("standin")
  void standInIsChunkedAndMovesBytes() {
    assertThat(Tool.succeed("register --size 1g").stdout())
        .contains("device    mlx5_0", "strategy  chunked", "(stand-in)")
        .contains("passed: read and written at both ends");
  }

  @Test
  @Tag("standin")
  void withNoQueuePairsItSaysThatBytesWereNotChecked() {
    assertThat(
            ChildJvm.of(Main.class, "register", "--size", "1m")
                .env("STANDIN_NO_QUEUES", "1")
                .run()
                .stdout())
        .contains("not checked: mlx5_0 has no queue pairs");
  }

  @Test
  @Tag("softroce")
  void softRoceIsPrefaultedAndMovesBytes() {
    assertThat(Tool.succeed("register --size 128m").stdout())
        .contains("device    rxe0", "strategy  prefaulted", "(Soft-RoCE)")
        .contains("passed: read and written at both ends");
  }

  @ParameterizedTest
  @ValueSource(strings = {"1", "2 --offset 4095", "33m --offset 1073741823"})
  void oddRangesPassTheByteCheck(String range) {
    assertThat(Tool.succeed("register --device sim --size " + range).stdout())
        .contains("bytes     passed");
  }

  @Test
  void flagsShapeThePlanAndTraceStaysOutOfTheJson() {
    String flags = "--device sim --size 8m --offset 100 --chunk-size 4m --threads 1 --json --trace";
    ProcessResult result =
        ChildJvm.of(Main.class, ("register " + flags).split(" "))
            .env("MKEY4J_KSM_THRESHOLD", "0")
            .run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    assertThat(result.stderr()).contains("TRACE", "length=8388608");
    JsonObject json = JsonParser.parseString(result.stdout()).getAsJsonObject();
    assertThat(json.get("device_kind").getAsString()).isEqualTo("simulated");
    assertThat(json.getAsJsonObject("bytes").get("status").getAsString()).isEqualTo("passed");
    assertThat(json.getAsJsonObject("nanoseconds").keySet())
        .containsExactly("fault", "pin", "key", "release", "register");
    assertThat(json.get("chunks"))
        .isEqualTo(
            JsonParser.parseString(
                """
                [{offset: 0, length: 4194204, thread: 0},
                 {offset: 4194204, length: 4194304, thread: 0},
                 {offset: 8388508, length: 100, thread: 0}]
                """));
  }

  @Test
  void simulatorIsTheAnnouncedFallback() {
    ProcessResult result = ChildJvm.of(Main.class, "register", "--size", "1m").run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    assertThat(result.stderr().contains("so using the simulator"))
        .isEqualTo(result.stdout().contains("(simulated)"))
        .isEqualTo(!KeyDomain.probe().usable());
    assertThat(result.stderr()).doesNotContain("TRACE");
  }

  @ParameterizedTest
  @CsvSource({
    "'', 2, subcommand",
    "regster, 2, Did you mean",
    "register --colour, 2, --colour",
    "register --size 0, 2, at least 1 byte",
    "register --size -1, 2, --size",
    "register --size lots, 2, lots",
    "register --size 99999999999g, 2, --size",
    "register --offset 1g, 2, --offset",
    "register --chunk-size 3m, 2, power of two",
    "register --threads 0, 2, ksm.threads",
    "register --size 1000t --device sim, 1, of memory is available",
    "register --size 1m --device nosuch0, 1, nosuch0"
  })
  void mistakeGetsItsCauseAndNoStackTrace(String commandLine, int exitCode, String cause) {
    ProcessResult result = Tool.run(commandLine);

    assertThat(result.exitCode()).isEqualTo(exitCode);
    assertThat(result.stdout()).isEmpty();
    assertThat(result.stderr()).startsWith("mkey4j: ").contains(cause).doesNotContain("\tat ");
  }

  @Test
  void helpGoesToStdout() {
    assertThat(Tool.succeed("--help").stdout()).contains("register", "Exit codes");
    assertThat(Tool.succeed("register --help").stdout()).contains("--chunk-size", "--json");
  }

  @ParameterizedTest
  @ValueSource(strings = {"cuda", "hip", "ze"})
  @Tag("gpu")
  void gpuMemoryIsRegisteredAndItsBytesChecked(String vendor) {
    assertThat(
            Tool.succeed("register --device sim --size 64m --offset 4608 --memory " + vendor)
                .stdout())
        .contains(vendor + " device memory (GPU 0, a stand-in)", "passed");
    assertThat(Tool.succeed("register --size 64m --memory " + vendor).stdout())
        .contains("mlx5_0", "direct");
  }
}
