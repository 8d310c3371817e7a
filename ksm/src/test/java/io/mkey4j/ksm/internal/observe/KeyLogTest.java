package io.mkey4j.ksm.internal.observe;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OnRig;
import io.mkey4j.ksm.Request;
import io.mkey4j.testkit.LogCapture;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.slf4j.event.Level;

class KeyLogTest extends OnRig {
  @Test
  void aChunkedRegistrationLogsItselfItsListItsEntriesAndTheOutcome() {
    KeyDomain domain = domain(CHUNKED);
    long address = untouched(2 * MIB).address();
    String range = " address=0x%x length=2097152 iova=0x0".formatted(address);
    try (LogCapture log = LogCapture.of("io.mkey4j", Level.TRACE)) {
      domain.register(Request.of(address, 2 * MIB, RW).iova(0).reason("pool"));
      org.junit.jupiter.api.Assertions.assertLinesMatch(
          List.of(
              "device=sim reason=pool" + range,
              "device=sim reason=multi-thread-key" + range,
              "  entry=0 .*",
              "  entry=1 .*",
              "  created on sim: mode=KSM .*",
              "  registered on sim: strategy=chunked .*"),
          log.lines());
    }
  }

  @Test
  void aReasonStaysOneFieldOnOneLine() {
    try (LogCapture log = LogCapture.of("io.mkey4j", Level.TRACE)) {
      KeyLog.key("d", "a b\niova=1\u2028{}é", 1, 2, 3);
      KeyLog.key("d", null, 1, 2, 3);
      assertThat(log.lines())
          .containsExactly(
              "device=d reason=a%20b%0Aiova%3D1%E2%80%A8{}é address=0x1 length=2 iova=0x3",
              "device=d reason=none address=0x1 length=2 iova=0x3");
    }
  }

  @Test
  void withTraceOffNothingIsAllocated() {
    Runnable lines =
        () -> {
          for (long i = 0; i < 1000; i++) {
            KeyLog.key("d", "a reason", i << 32, i << 20, i << 32);
          }
        };
    allocatedBy(lines);
    assertThat(allocatedBy(lines)).isLessThan(1000);
  }
}
