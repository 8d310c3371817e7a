package io.mkey4j.cli;

import io.mkey4j.cli.internal.report.InfoReport;
import io.mkey4j.ksm.Features;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

@Command(
    name = "info",
    description = "Show which features and devices work here, and why the others do not.")
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class InfoCommand implements Runnable {
  @Spec CommandSpec spec;
  @Mixin RequireOptions required;
  @Mixin SettingsOptions options;
  @Mixin OutputOptions output;

  @Override
  public void run() {
    Features features = Features.probe(options.settings());
    output.print(new InfoReport(features), spec.commandLine().getOut());
    required.check(features);
  }
}
