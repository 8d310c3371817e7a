package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class BadInputTest extends OnRig {
  @ParameterizedTest
  @CsvSource({
    "4096, 0, must be positive",
    "4096, -1, must be positive",
    "4096, 9223372036854775807, overflows",
    "-4096, 8192, overflows"
  })
  void aBadRangeIsNamed(long address, long length, String cause) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Request.of(address, length, RW))
        .withMessageContaining(cause);
  }

  @Test
  void aBadBufferIsNamed() {
    Map.of(
            "heap buffer",
            ByteBuffer.allocate(8),
            "read-only",
            ByteBuffer.allocateDirect(9).asReadOnlyBuffer(),
            "at its limit",
            ByteBuffer.allocateDirect(8).position(8))
        .forEach(
            (cause, buffer) ->
                assertThatIllegalArgumentException()
                    .isThrownBy(() -> Request.of(buffer, RW))
                    .withMessageContaining(cause));
  }

  @Test
  void aBadIovaIsNamed() {
    Request request = Request.of(0x10010, 8192, RW);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> request.iova(0))
        .withMessageContaining("page offset");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> request.iova(-4096 + 0x10))
        .withMessageContaining("wraps");
  }

  @ParameterizedTest
  @ValueSource(strings = {"3m", "0", "1k", "4g"})
  void aChunkSizeIsAPowerOfTwo(String size) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> PLAIN.with("ksm.chunk_size", size))
        .withMessageContainingAll("ksm.chunk_size", size, "power of two");
  }

  @Test
  void anUnknownDeviceIsNamed() {
    assertThatThrownBy(() -> KeyDomain.open("nonesuch0"))
        .isInstanceOf(RdmaException.class)
        .hasMessageContaining("nonesuch0");
  }

  @Test
  void aPointerThatIsNoPdIsRefusedWithoutACrash() {
    for (long pointer : new long[] {0, 8, -8, untouched(4096).address(), random(4096).address()}) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> ProtectionDomain.borrow(pointer))
          .withMessageContaining("not a struct ibv_pd");
    }
  }
}
