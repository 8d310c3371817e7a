package io.mkey4j.cli;

import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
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
    Settings settings;
    try {
      settings = Settings.load();
    } catch (IllegalArgumentException e) {
      throw usage(e);
    }
    for (String pair : pairs) {
      String[] parts = pair.split("=", 2);
      if (parts.length < 2 || parts[0].isBlank()) {
        throw new ParameterException(
            spec.commandLine(), "--set takes NAME=VALUE, but got '" + pair + "'");
      }
      settings = withFlag(settings, "--set", parts[0], parts[1]);
    }
    return settings;
  }

  /** Applies a flag that stands for a setting, if it was given. */
  Settings withFlag(Settings settings, String flag, String name, @Nullable String value) {
    try {
      return value == null ? settings : SettingValues.of(settings).with(name, value, flag);
    } catch (IllegalArgumentException e) {
      throw usage(e);
    }
  }

  private ParameterException usage(IllegalArgumentException e) {
    return new ParameterException(spec.commandLine(), e.getMessage(), e);
  }
}
