package io.mkey4j.cli;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.cli.internal.inspect.Inspector;
import io.mkey4j.cli.internal.report.InspectReport;
import java.io.IOException;
import java.io.PrintWriter;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
    name = "inspect",
    description = "Show what the key domains of a running JVM hold, and what they wait for.")
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class InspectCommand implements Callable<Integer> {
  @Spec CommandSpec spec;

  @Parameters(paramLabel = "PID", description = "A JVM of this user.")
  long pid;

  @Option(names = "--watch", description = "Show it again each second, until the JVM ends.")
  boolean watch;

  @Option(names = "--json", description = "Print the result as JSON, on one line each time.")
  boolean json;

  @Override
  public Integer call() throws IOException, InterruptedException {
    if (ModuleLayer.boot().findModule("jdk.attach").isEmpty()) {
      throw new Failure("inspect needs a JDK, for its module jdk.attach: set JAVA_HOME to one");
    }
    PrintWriter out = spec.commandLine().getOut();
    try (Inspector inspector = Inspector.attach(pid)) {
      while (true) {
        InspectReport report = new InspectReport(pid, inspector.domains());
        if (report.domains().isEmpty() && !watch) {
          throw new Failure(
              "the JVM %s has no open key domain: it does not use mkey4j 0.4 or later, has opened none, or has ksm.jmx=no"
                  .formatted(pid));
        }
        out.println(json ? report.json() : report.text());
        // The reader has gone if it is an error, as after head.
        if (!watch || out.checkError()) {
          return 0;
        }
        Thread.sleep(1000);
      }
    }
  }
}
