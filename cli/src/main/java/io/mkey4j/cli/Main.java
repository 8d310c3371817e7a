package io.mkey4j.cli;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Text;
import java.io.PrintWriter;
import java.nio.charset.Charset;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/** The entry point: lists the commands, and turns failures into messages and exit codes. */
@Command(
    name = "mkey4j",
    description = "Makes and examines RDMA memory keys.",
    synopsisSubcommandLabel = "COMMAND",
    subcommands = {
      RegisterCommand.class,
      InfoCommand.class,
      InspectCommand.class,
      SelftestCommand.class,
      ParamsCommand.class,
      VersionCommand.class
    },
    footer = "%nIn a checkout, ./mkey4j bench runs the benchmarks.",
    exitCodeListHeading = "%nExit codes:%n",
    exitCodeList = {"0:success", "1:the command failed", "2:bad usage"})
public final class Main {
  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = ScopeType.INHERIT,
      description = "Show this help.")
  boolean help;

  private Main() {}

  public static void main(String[] args) {
    Charset charset = Charset.defaultCharset();
    System.exit(
        run(
            new PrintWriter(System.out, true, charset),
            new PrintWriter(System.err, true, charset),
            args));
  }

  static int run(PrintWriter out, PrintWriter err, String... args) {
    return new CommandLine(new Main())
        .setOut(out)
        .setErr(err)
        .setExpandAtFiles(false)
        .setParameterExceptionHandler((e, unused) -> badUsage(e))
        .setExecutionExceptionHandler(Main::failed)
        .execute(args);
  }

  private static int badUsage(ParameterException e) {
    CommandLine command = e.getCommandLine();
    PrintWriter err = command.getErr();
    err.println("mkey4j: " + Text.oneLine(String.valueOf(e.getMessage())));
    UnmatchedArgumentException.printSuggestions(e, err);
    err.println("See '" + command.getCommandSpec().qualifiedName() + " --help'.");
    return ExitCode.USAGE;
  }

  // Anything else is a fault in mkey4j, and keeps its stack trace.
  private static int failed(Exception e, CommandLine command, ParseResult unused) throws Exception {
    if (!(e instanceof RdmaException || e instanceof Failure)) {
      throw e;
    }
    command.getErr().println("mkey4j: " + Text.lines(String.valueOf(e.getMessage())));
    for (Throwable also : e.getSuppressed()) {
      command.getErr().println("  also: " + Text.lines(String.valueOf(also.getMessage())));
    }
    return ExitCode.SOFTWARE;
  }
}
