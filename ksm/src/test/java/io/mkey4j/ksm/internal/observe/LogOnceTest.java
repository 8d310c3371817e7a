package io.mkey4j.ksm.internal.observe;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class LogOnceTest {
  @Test
  void manyAddressesAreOneCauseAndHideNoOther() {
    LogOnce log = new LogOnce();
    assertThat(
            IntStream.range(0, 10_000)
                .filter(
                    i -> log.isNews("reg(address=0x%x, length=%s) gave ENOMEM".formatted(i, i))))
        .containsExactly(0);
    assertThat(log.isNews("reg(address=0x1, length=1) gave EAGAIN")).isTrue();
    assertThat(log.isNews("holds 5, status 0x8")).isTrue();
    assertThat(log.isNews("holds 6, status 0x8")).isFalse();
    assertThat(log.isNews("holds 6, status 0xf")).isTrue();
  }
}
