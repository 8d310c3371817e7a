package io.mkey4j.bench;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;

/**
 * One side of a comparison. Each call of {@code measure} measures afresh, and gives figures by
 * name. The one named {@link #TIME} is compared; less is faster.
 */
record Contender(String name, Callable<Map<String, Double>> measure) {
  static final String TIME = "time";

  /** The median time of a JMH benchmark method, in the unit that its class declares. */
  static Contender jmh(
      String name, Class<?> benchmark, String method, UnaryOperator<ChainedOptionsBuilder> shape) {
    return new Contender(name, () -> Map.of(TIME, runJmh(benchmark, method, shape)));
  }

  /** The same with the newest release's classes in front, which {@code bench/run} has built. */
  Contender onLastRelease() {
    return new Contender(
        name,
        () -> {
          String release = System.getProperty("bench.release", "");
          if (!Files.isDirectory(Path.of(release, "io"))) {
            throw new IOException("the release is not in this checkout's git history");
          }
          // JMH gives its fork this property as the class path.
          String ours = System.getProperty("java.class.path");
          System.setProperty("java.class.path", release + File.pathSeparator + ours);
          try {
            return measure.call();
          } finally {
            System.setProperty("java.class.path", ours);
          }
        });
  }

  /** The one number that a C program prints. */
  static Contender program(String name, String program, Object... arguments) {
    return new Contender(
        name, () -> Map.of(TIME, Double.parseDouble(runPeer(program, Map.of(), arguments))));
  }

  static double runJmh(
      Class<?> benchmark, String method, UnaryOperator<ChainedOptionsBuilder> shape)
      throws RunnerException {
    ChainedOptionsBuilder options =
        new OptionsBuilder()
            .include(Pattern.quote(benchmark.getName() + "." + method) + "$")
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT);
    return new Runner(shape.apply(options).build())
        .runSingle()
        .getPrimaryResult()
        .getStatistics()
        .getPercentile(50);
  }

  /** What one of the C programs that {@code bench/run} built prints. */
  static String runPeer(String program, Map<String, String> environment, Object... arguments)
      throws IOException, InterruptedException {
    Path peers = Path.of(System.getProperty("bench.peers", "."));
    if (Files.exists(peers.resolve(program + ".missing"))) {
      throw new IOException(Files.readString(peers.resolve(program + ".missing")).strip());
    }
    ProcessBuilder builder =
        new ProcessBuilder(
            Stream.concat(Stream.of(peers.resolve(program)), Stream.of(arguments))
                .map(String::valueOf)
                .toList());
    builder.environment().putAll(environment);
    Process process = builder.redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    if (process.waitFor() != 0) {
      throw new IOException(
          "%s exited with %s: %s".formatted(program, process.exitValue(), output.strip()));
    }
    return output;
  }
}
