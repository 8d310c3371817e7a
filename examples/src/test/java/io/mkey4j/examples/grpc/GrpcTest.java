package io.mkey4j.examples.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.time.Duration;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The examples, each as two processes. */
class GrpcTest {
  private static final Pattern TRAFFIC =
      Pattern.compile("received ([0-9]+) bytes by RDMA and ([0-9]+) by TCP");

  @ParameterizedTest
  @ValueSource(classes = {Echo.class, Numbers.class})
  void onTheSimulator(Class<?> example) throws Exception {
    assertUses(true, example, "sim");
  }

  @Tag("softroce")
  @ParameterizedTest
  @ValueSource(classes = {Echo.class, Numbers.class})
  void onADevice(Class<?> example) throws Exception {
    assertUses(true, example, "auto");
  }

  @Test
  void withNoCard() throws Exception {
    assertUses(false, Echo.class, "absent");
  }

  private static void assertUses(boolean rdma, Class<?> example, String device) throws Exception {
    Process server = jvm(example, device, "127.0.0.1").start();
    try {
      String port =
          server
              .inputReader()
              .lines()
              .filter(line -> line.matches("[0-9]+"))
              .findFirst()
              .orElseThrow();
      ProcessResult client =
          jvm(example, device, "127.0.0.1", port).timeout(Duration.ofMinutes(8)).run();
      server.getOutputStream().close();

      Matcher traffic = TRAFFIC.matcher(client.stdout());
      assertThat(traffic.find()).as(client.stdout() + client.stderr()).isTrue();
      assertThat(Long.parseLong(traffic.group(rdma ? 1 : 2))).isGreaterThan(1 << 20);
      assertThat(traffic.group(rdma ? 2 : 1)).isEqualTo("0");
      assertThat(client.stdout().contains("the sum is 34359607296"))
          .isEqualTo(example == Numbers.class);
      assertThat(List.of(client.exitCode(), server.waitFor())).containsOnly(0);
    } finally {
      server.destroyForcibly();
    }
  }

  private static ChildJvm jvm(Class<?> example, String device, String... arguments) {
    return ChildJvm.of(example, arguments)
        .env("MKEY4J_VERBS_DEVICE", device)
        .jvmOption("--add-opens=java.base/java.nio=ALL-UNNAMED");
  }
}
