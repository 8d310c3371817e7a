package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ProcessResult;
import java.io.PrintWriter;
import java.io.StringWriter;

/** Runs the tool in this JVM. */
final class Tool {
  private Tool() {}

  static ProcessResult run(String commandLine) {
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    String[] args = commandLine.isEmpty() ? new String[0] : commandLine.split(" ");
    int exitCode = Main.run(new PrintWriter(out, true), new PrintWriter(err, true), args);
    return new ProcessResult(exitCode, out.toString(), err.toString());
  }

  static ProcessResult succeed(String commandLine) {
    ProcessResult result = run(commandLine);
    assertThat(result.exitCode()).as(result.stderr()).isZero();
    return result;
  }
}
