package io.mkey4j.cli;

import io.mkey4j.ksm.Features;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The flag that demands features. An unknown word is refused while the flags are parsed. */
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class RequireOptions {
  @Spec(Spec.Target.MIXEE)
  CommandSpec spec;

  private List<String> names = List.of();

  // picocli's own splitting drops empty words, so "$A,$B" with both unset would demand nothing.
  @Option(
      names = "--require",
      paramLabel = "FEATURE,...",
      description = "Exit with 1 unless these features are usable; may be repeated.")
  void require(List<String> lists) {
    names =
        lists.stream().flatMap(list -> Stream.of(list.split(",", -1))).map(this::known).toList();
  }

  List<String> names() {
    return names;
  }

  /** Fails the command, with the reasons, unless all that was demanded is usable. */
  void check(Features features) {
    features.require(names.toArray(String[]::new));
  }

  private String known(String word) {
    String name = word.strip().toLowerCase(Locale.ROOT);
    if (!Features.names().contains(name)) {
      throw new ParameterException(
          spec.commandLine(),
          "--require knows no feature '%s': choose from %s"
              .formatted(word, String.join(", ", Features.names())));
    }
    return name;
  }
}
