package io.mkey4j.cli;

import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(name = "params", description = "Check the settings.")
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class ParamsCommand implements Runnable {
  @Mixin SettingsOptions options;

  @Override
  public void run() {
    options.settings();
  }
}
