package io.mkey4j.cli;

import com.google.gson.GsonBuilder;
import io.mkey4j.cli.internal.report.ProgressPrinter;
import io.mkey4j.cli.internal.report.Report;
import java.io.PrintWriter;
import java.io.Writer;
import picocli.CommandLine.Option;

/** The flags that choose what a command prints. */
final class OutputOptions {
  @Option(names = "--json", description = "Print the result as JSON.")
  boolean json;

  private boolean tracing;

  // The back end reads this as each logger is made, so it is set while the flags are parsed.
  @Option(names = "--trace", description = "Log every registration and key entry to stderr.")
  void trace(boolean on) {
    tracing = on;
    if (on) {
      System.setProperty("org.slf4j.simpleLogger.log.io.mkey4j", "trace");
    }
  }

  /** Log lines would break into a growing line of dots, so a trace stands in for progress. */
  ProgressPrinter progress(PrintWriter err) {
    return new ProgressPrinter(tracing ? new PrintWriter(Writer.nullWriter()) : err);
  }

  void print(Report report, PrintWriter out) {
    out.println(
        json
            ? new GsonBuilder()
                .setPrettyPrinting()
                .disableHtmlEscaping()
                .create()
                .toJson(report.json())
            : report.text());
  }
}
