package io.mkey4j.cli;

import io.mkey4j.ksm.Settings;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The flag that changes settings. */
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class SettingsOptions {
  @Spec(Spec.Target.MIXEE)
  CommandSpec spec;

  @Option(
      names = "--set",
      paramLabel = "NAME=VALUE",
      description = "Change a setting; may be repeated. 'mkey4j params' lists them.")
  List<String> pairs = new ArrayList<>();

  /** The process's settings under the flags. A bad value is a usage error. */
  Settings settings() {
    try {
      Settings settings = Settings.load();
      for (String pair : pairs) {
        String[] parts = pair.split("=", 2);
        if (parts.length < 2) {
          throw new IllegalArgumentException("--set takes NAME=VALUE, but got '" + pair + "'");
        }
        settings = settings.with(parts[0], parts[1]);
      }
      return settings;
    } catch (IllegalArgumentException e) {
      throw new ParameterException(spec.commandLine(), e.getMessage(), e);
    }
  }
}
