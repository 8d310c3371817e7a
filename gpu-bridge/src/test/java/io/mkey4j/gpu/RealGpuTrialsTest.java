package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ProcessResult;
import java.time.Duration;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Keeps testbed/real-gpu working, as far as the stand-in can show. */
@Tag("gpu")
class RealGpuTrialsTest {
  private static final String FOLDER = "testbed/real-gpu/";

  @Test
  void theScriptsParseAndTheShimCompiles() {
    run("bash", "-n", FOLDER + "pack");
    run("bash", "-n", FOLDER + "run");
    run("cc", "-Wall", "-Werror", "-D_GNU_SOURCE", "-fsyntax-only", FOLDER + "unmappable.c");
  }

  @Test
  void theDriverIsAskedForItsFacts() {
    assertThat(run("python3", "-B", FOLDER + "driver_facts.py"))
        .contains("opened from an IPC handle: {")
        .doesNotContain("THROWS");
  }

  @Test
  void theBridgeIsTriedOnTheDriversMemory() {
    String python = run("testbed/conda", "python=3.12", "jpype1").strip() + "/bin/python3";
    assertThat(run(python, "-B", FOLDER + "bridge_trial.py", "driver"))
        .contains("openForKeys: 1048576", "open: 1048576", "close: None")
        .doesNotContain("THROWS");
  }

  private static String run(String... command) {
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().put("JAVA_HOME", System.getProperty("java.home"));
    builder.environment().put("CLASSPATH", System.getProperty("java.class.path"));
    ProcessResult result = ProcessResult.of(builder, Duration.ofMinutes(2));
    assertThat(result.exitCode()).as(result.stdout() + result.stderr()).isZero();
    return result.stdout();
  }
}
