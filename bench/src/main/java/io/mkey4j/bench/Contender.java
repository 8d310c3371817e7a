package io.mkey4j.bench;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;

/** One side of a comparison. Each call of {@code time} measures afresh; less is faster. */
record Contender(String name, Callable<Double> time) {
  /** The median time of one JMH benchmark method, in the unit that its class declares. */
  static Contender jmh(
      String name, Class<?> benchmark, String method, UnaryOperator<ChainedOptionsBuilder> shape) {
    var options =
        shape
            .apply(
                new OptionsBuilder()
                    .include(Pattern.quote(benchmark.getName() + "." + method) + "$")
                    .shouldFailOnError(true)
                    .verbosity(VerboseMode.SILENT))
            .build();
    return new Contender(
        name,
        () -> new Runner(options).runSingle().getPrimaryResult().getStatistics().getPercentile(50));
  }

  /** The median of the times that a program prints, one on each line. */
  static Contender program(String name, Object... command) {
    List<String> words = Stream.of(command).map(String::valueOf).toList();
    return new Contender(name, () -> run(words));
  }

  private static double run(List<String> command) throws IOException, InterruptedException {
    Process process =
        new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    if (process.waitFor() != 0) {
      throw new IOException(command + " exited with " + process.exitValue());
    }
    return Spread.of(output.lines().mapToDouble(Double::parseDouble).toArray()).median();
  }
}
