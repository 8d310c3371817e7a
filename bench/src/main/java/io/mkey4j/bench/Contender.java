package io.mkey4j.bench;

import static java.util.Objects.requireNonNull;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.openjdk.jmh.results.RunResult;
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

  /** The bytes of heap that such a method allocates, in place of a time. */
  static Contender heap(
      String name, Class<?> benchmark, String method, UnaryOperator<ChainedOptionsBuilder> shape) {
    return new Contender(
        name,
        () ->
            Map.of(
                TIME,
                requireNonNull(
                        run(benchmark, method, options -> shape.apply(options).addProfiler("gc"))
                            .getSecondaryResults()
                            .get("gc.alloc.rate.norm"))
                    .getScore()));
  }

  /**
   * One of the {@link Loops}, in this JVM but in classes of its own, so that each side is compiled
   * afresh for its own use.
   *
   * @param released whether the newest release's classes, which {@code bench/run} has built, come
   *     first
   */
  static Contender loop(String name, String loop, String device, boolean released) {
    return new Contender(
        name,
        () -> {
          String release = System.getProperty("bench.release", "");
          if (released && !Files.isDirectory(Path.of(release, "io"))) {
            throw new IOException("the release is not in this checkout's git history");
          }
          String path =
              (released ? release + File.pathSeparator : "")
                  + System.getProperty("java.class.path");
          List<URL> urls = new ArrayList<>();
          for (String entry : path.split(File.pathSeparator, -1)) {
            urls.add(Path.of(entry).toUri().toURL());
          }
          try (URLClassLoader loader = new OwnClasses(urls)) {
            Method time =
                loader
                    .loadClass(Loops.class.getName())
                    .getMethod("time", String.class, String.class);
            return Map.of(TIME, (Double) time.invoke(null, loop, device));
          }
        });
  }

  /** Loads mkey4j's classes itself, and shares the libraries beneath them. */
  private static final class OwnClasses extends URLClassLoader {
    OwnClasses(List<URL> urls) {
      super(urls.toArray(URL[]::new), Contender.class.getClassLoader());
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
      synchronized (getClassLoadingLock(name)) {
        Class<?> loaded = findLoadedClass(name);
        if (loaded != null) {
          return loaded;
        }
        return name.startsWith("io.mkey4j.") ? findClass(name) : super.loadClass(name, resolve);
      }
    }
  }

  /** The one number that a C program prints. */
  static Contender program(String name, String program, Object... arguments) {
    return new Contender(
        name, () -> Map.of(TIME, Double.parseDouble(runPeer(program, Map.of(), arguments))));
  }

  static double runJmh(
      Class<?> benchmark, String method, UnaryOperator<ChainedOptionsBuilder> shape)
      throws RunnerException {
    return run(benchmark, method, shape).getPrimaryResult().getStatistics().getPercentile(50);
  }

  private static RunResult run(
      Class<?> benchmark, String method, UnaryOperator<ChainedOptionsBuilder> shape)
      throws RunnerException {
    ChainedOptionsBuilder options =
        new OptionsBuilder()
            .include(Pattern.quote(benchmark.getName() + "." + method) + "$")
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT);
    return new Runner(shape.apply(options).build()).runSingle();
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
