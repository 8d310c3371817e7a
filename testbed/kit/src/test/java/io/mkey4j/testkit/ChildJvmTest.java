package io.mkey4j.testkit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class ChildJvmTest {
  static final class Echo {
    public static void main(String[] args) {
      System.out.print(args[0] + " " + System.getProperty("p") + " " + System.getenv("A"));
      System.err.print(System.getenv("B") + " " + System.getProperty("testbed.rig"));
      System.exit(7);
    }
  }

  static final class Hang {
    public static void main(String[] args) throws InterruptedException {
      new CountDownLatch(1).await();
    }
  }

  @Test
  @Tag("contract")
  void childGetsItsInputsAndTheRig() {
    ProcessResult result =
        ChildJvm.of(Echo.class, "x").property("p", "y").env("A", "z").prefix("env", "B=w").run();

    assertThat(result.stdout()).isEqualTo("x y z");
    assertThat(result.stderr()).endsWith("w " + System.getProperty("testbed.rig"));
    assertThat(result.exitCode()).isEqualTo(7);
  }

  @Test
  void childThatHangsFailsTheTest() {
    assertThatThrownBy(ChildJvm.of(Hang.class).timeout(Duration.ofMillis(100))::run)
        .hasMessageContaining("did not end within");
  }
}
