package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ProcessResult;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.BeforeAll;

/** For tests that change the guest's kernel, and put it back. */
abstract class InGuest extends OnRig {
  // They mount file systems and move the process between cgroups, which no other machine must see.
  @BeforeAll
  static void thisIsTheGuest() {
    assertThat(Path.of("/run/job/command")).as("run this through testbed/softroce only").exists();
  }

  void shell(String change, String undo) {
    run(change);
    closing(() -> run(undo));
  }

  static void run(String script) {
    ProcessResult result =
        ProcessResult.of(new ProcessBuilder("bash", "-c", script), Duration.ofMinutes(2));
    assertThat(result.exitCode()).as("%s: %s", script, result.stderr()).isZero();
  }
}
