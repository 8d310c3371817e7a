package io.mkey4j.cli;

import io.mkey4j.ksm.Features;
import java.io.PrintWriter;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

@Command(name = "version", description = "Print the version and the features that are built in.")
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class VersionCommand implements Runnable {
  @Spec CommandSpec spec;

  @Option(names = "--features", description = "Print only the features' names.")
  boolean featuresOnly;

  @Override
  public void run() {
    PrintWriter out = spec.commandLine().getOut();
    String words = String.join(", ", Features.builtIn());
    if (featuresOnly) {
      out.println(words);
    } else {
      out.println("mkey4j " + Features.version());
      out.println("features: " + words);
    }
  }
}
