package io.mkey4j.cli;

import io.mkey4j.cli.internal.report.ParamsReport;
import io.mkey4j.ksm.internal.settings.SettingValues;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

@Command(
    name = "params",
    description = "List every setting with its value, source, default, help and synonyms.",
    sortOptions = false,
    footer =
        "%nFrom the highest precedence down: --set, system properties (mkey4j.ksm.threads), the"
            + " environment (MKEY4J_KSM_THREADS), the file named by MKEY4J_CONFIG.")
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class ParamsCommand implements Runnable {
  @Spec CommandSpec spec;
  @Mixin SettingsOptions options;
  @Mixin OutputOptions output;

  @Override
  public void run() {
    output.print(
        new ParamsReport(SettingValues.of(options.settings())), spec.commandLine().getOut());
  }
}
