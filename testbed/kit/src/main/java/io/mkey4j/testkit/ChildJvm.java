package io.mkey4j.testkit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs a main class in a fresh JVM on the current class path and rig, for behaviour that depends on
 * a whole process: its limits, environment, libraries or exit.
 */
public final class ChildJvm {
  // These favour a fast start, which matters under emulation.
  private static final List<String> FAST_START =
      List.of("-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-XX:+UseSerialGC");

  private final Class<?> main;
  private final List<String> arguments;
  private final List<String> prefix = new ArrayList<>();
  private final List<String> options = new ArrayList<>(FAST_START);
  private final Map<String, String> environment = new LinkedHashMap<>();
  private Path javaHome = Path.of(System.getProperty("java.home"));
  private Duration timeout = Duration.ofMinutes(5);

  private ChildJvm(Class<?> main, List<String> arguments) {
    this.main = main;
    this.arguments = arguments;
    options.add("--enable-native-access=ALL-UNNAMED");
    String rig = System.getProperty("testbed.rig");
    if (rig != null) {
      options.add("-Dtestbed.rig=" + rig);
    }
    String inherited = System.getProperty("testbed.child.options");
    if (inherited != null) {
      options.addAll(List.of(inherited.split(" ")));
    }
  }

  public static ChildJvm of(Class<?> main, String... arguments) {
    return new ChildJvm(main, List.of(arguments));
  }

  public ChildJvm property(String name, String value) {
    return jvmOption("-D" + name + "=" + value);
  }

  /** Sets a variable on top of this process's environment. */
  public ChildJvm env(String name, String value) {
    environment.put(name, value);
    return this;
  }

  public ChildJvm jvmOption(String option) {
    options.add(option);
    return this;
  }

  /** Starts the JVM through a command such as {@code prlimit}, after any earlier prefix. */
  public ChildJvm prefix(String... command) {
    prefix.addAll(List.of(command));
    return this;
  }

  public ChildJvm javaHome(Path javaHome) {
    this.javaHome = javaHome;
    return this;
  }

  /** How long {@link #run} waits before it kills the child and fails. */
  public ChildJvm timeout(Duration timeout) {
    this.timeout = timeout;
    return this;
  }

  /** Runs the child to its end, with empty input. */
  public ProcessResult run() {
    return ProcessResult.of(builder(), timeout);
  }

  /** Starts the child with all three streams piped. The caller drains them and ends it. */
  public Process start() {
    try {
      return builder().start();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private ProcessBuilder builder() {
    List<String> command = new ArrayList<>(prefix);
    command.add(javaHome.resolve("bin/java").toString());
    command.addAll(options);
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    command.addAll(arguments);
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().putAll(environment);
    return builder;
  }
}
