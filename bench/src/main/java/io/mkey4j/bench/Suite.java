package io.mkey4j.bench;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** Runs the comparisons and writes the report. {@code bench/run} builds the peers and starts it. */
@Command(
    name = "mkey4j bench",
    description = "Time mkey4j beside plain C, UCX and JUCX, and write JSON and an HTML report.",
    sortOptions = false)
public final class Suite implements Callable<Integer> {
  @Option(
      names = "--device",
      paramLabel = "NAME",
      description = "An RDMA device. Default: the first usable one, or else the ConnectX stand-in.")
  @Nullable String device;

  @Option(names = "--quick", description = "Fewer sizes and rounds.")
  boolean quick;

  @Option(
      names = "--rounds",
      paramLabel = "COUNT",
      description =
          "How many rounds count; a third as many where JMH measures. Default: 15, or 3 with"
              + " --quick.")
  @Nullable Integer rounds;

  @Option(
      names = "--only",
      paramLabel = "SECTION",
      split = ",",
      description =
          "Some of send, lease, release, pool, key, channel, sizes, untouched, huge, resident,"
              + " threads, allocate, cache, grant, kinds, gpu, logging.")
  List<String> only = new ArrayList<>();

  @Option(
      names = "--out",
      paramLabel = "FOLDER",
      description = "Where report.json and report.html go. Default: ${DEFAULT-VALUE}.")
  Path out = Path.of("target/bench");

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Show this help.")
  boolean help;

  private Suite() {}

  public static void main(String[] args) {
    System.exit(
        new CommandLine(new Suite())
            .setExecutionExceptionHandler(
                (e, command, parsed) -> {
                  if (!(e instanceof RdmaException
                      || e instanceof IOException
                      || e instanceof IllegalArgumentException)) {
                    throw e;
                  }
                  System.err.println("mkey4j: " + (e instanceof IOException ? e : e.getMessage()));
                  return e instanceof IllegalArgumentException
                      ? CommandLine.ExitCode.USAGE
                      : CommandLine.ExitCode.SOFTWARE;
                })
            .execute(args));
  }

  @Override
  public Integer call() throws IOException {
    int counted = rounds != null ? rounds : quick ? 3 : 15;
    if (counted < 1) {
      throw new IllegalArgumentException("--rounds must be at least 1, not " + counted);
    }
    Report report;
    try (KeyDomain domain = device == null ? KeyDomain.open() : KeyDomain.open(device)) {
      report = new Report(Pd.of(domain.protectionDomain()));
    }
    List<Comparison> results = new ArrayList<>();
    Map<String, Runnable> sections =
        new Sections(
                report.device(),
                quick,
                counted,
                result -> {
                  results.add(result);
                  System.out.println(result.text());
                })
            .all();
    if (!sections.keySet().containsAll(only)) {
      throw new IllegalArgumentException(
          "--only takes some of " + sections.keySet() + ", not " + only);
    }
    Files.createDirectories(out);
    System.out.println(
        report.heading()
            + "\nMedian (least to most); speed is ours as a multiple of that contender's.\n");
    sections.forEach(
        (name, section) -> {
          if (only.isEmpty() || only.contains(name)) {
            section.run();
          }
        });
    report.write(results, out);
    System.out.println("The report is " + out.resolve("report.html"));
    return results.stream().anyMatch(Comparison::oursRan)
        ? CommandLine.ExitCode.OK
        : CommandLine.ExitCode.SOFTWARE;
  }
}
