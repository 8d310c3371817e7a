package io.mkey4j.gpu.internal.ipc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.mkey4j.gpu.Vendor;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class IpcTokenTest {
  // What version 1 stores. Every later release must read it.
  private static final byte[] VERSION_1 =
      HexFormat.of()
          .parseHex(
              "4d4b470100000002"
                  + "11".repeat(16)
                  + "22".repeat(16)
                  + "33".repeat(16)
                  + "0000000000000007"
                  + "00007f0000000000"
                  + "0000000000400000"
                  + "0000000000001200"
                  + "0000000000000064"
                  + "44".repeat(64));

  @Test
  void theEncodingIsFixed() {
    IpcToken token = IpcToken.decode(VERSION_1);
    assertThat(
            List.of(
                token.vendor(),
                token.bufferId(),
                token.base(),
                token.size(),
                token.offset(),
                token.length()))
        .isEqualTo(List.of(Vendor.HIP, 7L, 0x7f00_0000_0000L, 4L << 20, 4608L, 100L));
    assertThat(token.handleBytes()).containsOnly(0x44);
    assertThat(token.encode()).isEqualTo(VERSION_1);
  }

  @ParameterizedTest
  @CsvSource({
    "159, 0, 77, truncated",
    "160, 0, 0, no GPU token",
    "160, 3, 3, unknown version 3",
    "160, 3, 0, unknown version 0",
    "160, 7, 9, unknown vendor",
    "160, 88, 1, outside",
    "161, 0, 77, too long"
  })
  void badBytesAreNamed(int length, int index, byte value, String cause) {
    byte[] bytes = Arrays.copyOf(VERSION_1, length);
    bytes[index] = value;
    assertThatIllegalArgumentException()
        .isThrownBy(() -> IpcToken.decode(bytes))
        .withMessageContaining(cause);
  }

  @Property(seed = "1", tries = 500)
  void otherBytesAreRefusedOrMeanExactlyThemselves(
      @ForAll byte[] noise, @ForAll @IntRange(max = 159) int from) {
    byte[] bytes = VERSION_1.clone();
    System.arraycopy(noise, 0, bytes, from, Math.min(noise.length, bytes.length - from));
    try {
      assertThat(IpcToken.decode(bytes).encode()).isEqualTo(bytes);
    } catch (IllegalArgumentException refused) {
      assertThat(refused.getMessage()).isNotBlank();
    }
  }
}
