package io.mkey4j.cli;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.ksm.internal.settings.Setting;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ParamsCommandTest {
  @Test
  void theListGivesValueSourceDefaultHelpAndSynonyms() {
    assertThat(Tool.succeed("params --set ksm.chunk_size=4m --set ksm.threads=3").stdout())
        .containsSubsequence(
            "ksm.chunk_size = 4 MiB",
            "a power of two",
            "source   --set",
            "default  64m",
            "ib_reg_mt_chunk (deprecated)",
            "ksm.threads = 3",
            "gpu.ze.enable = yes");
  }

  @Test
  void theProcessesOwnSourcesAreReadAndWarningsGoToStderr() {
    ProcessResult result =
        ChildJvm.of(Main.class, "params", "--json")
            .env("MKEY4J_MPI_ACCELERATOR_ROCM_MEMCPY_ASYNC", "0")
            .env("MKEY4J_ACCELERATOR_ROCM_MEMCPY_ASYNC", "1")
            .property("mkey4j.gpu.cuda.enabel", "no")
            .run();

    assertThat(value(result, "gpu.hip.memcpy_async")).isEqualTo("yes");
    assertThat(result.stderr())
        .contains("use gpu.hip.memcpy_async", "set twice", "nearest known one is gpu.cuda.enable");
  }

  @Test
  void aFileWrittenForTheFirstReleaseStillOpens() throws IOException {
    Path file = Path.of("src/test/resources/settings-0.1.properties");
    ProcessResult result =
        ChildJvm.of(Main.class, "params", "--json")
            .env("MKEY4J_CONFIG", file.toAbsolutePath().toString())
            .run();

    assertThat(result.stderr()).doesNotContain("unknown", "set twice");
    List<String> expected = Files.readAllLines(file.resolveSibling("settings-0.1.expected"));
    assertThat(expected)
        .isNotEmpty()
        .allSatisfy(
            line -> {
              String[] pair = line.split(" = ", 2);
              assertThat(value(result, pair[0])).isEqualTo(pair[1]);
            });
  }

  @ParameterizedTest
  @CsvSource({
    "params --set ksm.threads, NAME=VALUE",
    "params --set =1, NAME=VALUE",
    "params --set ksm.threads=inf, 'ksm.threads, from --set'",
    "register --set ksm.threshold=lots, 'ksm.threshold, from --set'",
    "register --threads 0, from --threads",
    "register --chunk-size 3m, from --chunk-size"
  })
  void aBadValueIsAUsageErrorThatNamesItsFlag(String commandLine, String cause) {
    ProcessResult result = Tool.run(commandLine);

    assertThat(result.exitCode()).isEqualTo(2);
    assertThat(result.stderr()).contains(cause).doesNotContain("\tat ");
  }

  @Test
  void theDocsTableMatchesTheDeclarations() throws IOException {
    List<String> rows =
        Files.readAllLines(Path.of("../docs/settings.md")).stream()
            .dropWhile(line -> !line.startsWith("| setting |"))
            .skip(2)
            .takeWhile(line -> line.startsWith("|"))
            .toList();

    assertThat(rows)
        .containsExactlyElementsOf(
            SettingValues.defaults().declared().stream().map(ParamsCommandTest::row).toList());
  }

  private static String row(Setting<?> setting) {
    String synonyms =
        setting.synonyms().stream()
            .map(each -> "`" + each.name() + (each.deprecated() ? "` (deprecated)" : "`"))
            .collect(joining(", "));
    return "| `%s` | `%s` | %s | %s |"
        .formatted(setting.name(), setting.defaultText(), setting.help(), synonyms);
  }

  private static String value(ProcessResult result, String name) {
    assertThat(result.exitCode()).as(result.stderr()).isZero();
    JsonObject json = JsonParser.parseString(result.stdout()).getAsJsonObject();
    return json.getAsJsonObject(name).get("value").getAsString();
  }
}
