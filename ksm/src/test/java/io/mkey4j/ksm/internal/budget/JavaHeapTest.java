package io.mkey4j.ksm.internal.budget;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class JavaHeapTest {
  static final class Measure {
    public static void main(String[] arguments) {
      ByteBuffer notHeap = ByteBuffer.allocateDirect(64 << 20);
      try {
        System.out.print(new JavaHeap().resident(true) >> 20);
      } finally {
        Reference.reachabilityFence(notHeap);
      }
    }
  }

  @Test
  @Tag("java25")
  void onJava25() {
    aHeapOf128MebibytesIsInMemoryAsFarAsItIsTouched(
        "-XX:+UseG1GC", "-XX:+AlwaysPreTouch", 128, 128);
    aHeapOf128MebibytesIsInMemoryAsFarAsItIsTouched("-XX:+UseZGC", "-XX:-AlwaysPreTouch", 128, 128);
  }

  @ParameterizedTest
  @CsvSource({
    "-XX:+UseG1GC, -XX:-AlwaysPreTouch, 1, 40",
    "-XX:+UseG1GC, -XX:+AlwaysPreTouch, 128, 128",
    "-XX:+UseSerialGC, -XX:+AlwaysPreTouch, 128, 128",
    "-XX:+UseParallelGC, -XX:-AlwaysPreTouch, 1, 40",
    "-XX:+UseZGC, -XX:-AlwaysPreTouch, 128, 128"
  })
  void aHeapOf128MebibytesIsInMemoryAsFarAsItIsTouched(
      String collector, String touch, long least, long most) {
    ProcessResult result =
        ChildJvm.of(Measure.class)
            .jvmOption("-XX:-UseSerialGC")
            .jvmOption(collector)
            .jvmOption(touch)
            .jvmOption("-Xms128m")
            .jvmOption("-Xmx128m")
            .run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
    assertThat(Long.parseLong(result.stdout())).isBetween(least, most);
  }
}
