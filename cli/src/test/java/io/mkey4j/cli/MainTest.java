package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.RdmaException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

class MainTest {
  static Stream<String> commands() {
    return new picocli.CommandLine(Main.class).getSubcommands().keySet().stream();
  }

  @ParameterizedTest
  @MethodSource("commands")
  void everyCommandIsListedAndDocumentedAndHasHelp(String command) throws IOException {
    ProcessResult help = Tool.succeed(command + " --help");

    assertThat(help.stdout()).startsWith("Usage: mkey4j " + command);
    assertThat(help.stderr()).isEmpty();
    assertThat(Tool.succeed("--help").stdout()).contains("  " + command + " ");
    assertThat(Files.readAllLines(Path.of("../docs/tool.md"))).contains("## " + command);
  }

  @ParameterizedTest
  @MethodSource("commands")
  void everyCommandRefusesAnUnknownFlag(String command) {
    assertUsageError(command + " --colour", "See 'mkey4j " + command + " --help'");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "version now | now",
        "info --require | --require",
        "info --require cuda,rocm | 'rocm': choose from verbs",
        "info --require , | no feature ''",
        "info --set ksm.threads=many | ksm.threads",
        "info --set ksm.threads | NAME=VALUE"
      },
      quoteCharacter = '"')
  void aMistakeGetsItsCauseAndNoStackTrace(String commandLine, String cause) {
    assertUsageError(commandLine, cause);
  }

  @ParameterizedTest
  @EnumSource(RdmaException.Reason.class)
  void everyReasonHasACureOnTheOperatorsPage(RdmaException.Reason reason) throws IOException {
    assertThat(Files.readAllLines(Path.of("../docs/operations.md")))
        .anyMatch(line -> line.matches("\\| `" + reason + "` \\| .+ \\| .+ \\|"));
  }

  private static void assertUsageError(String commandLine, String cause) {
    ProcessResult result = Tool.run(commandLine);

    assertThat(result.exitCode()).isEqualTo(2);
    assertThat(result.stdout()).isEmpty();
    assertThat(result.stderr()).startsWith("mkey4j: ").contains(cause).doesNotContain("\tat ");
  }
}
