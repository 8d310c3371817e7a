package io.mkey4j.verbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.HexFormat;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import net.jqwik.api.constraints.LongRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RemoteKeyTest {
  // What version 1 stores. Every later release must read it.
  private static final String VERSION_1 = "0107000080000001fffffffe000000000000000100001000";
  private static final RemoteKey KEY =
      RemoteKey.of(
          0xffff_fffe_0000_0000L, (1L << 32) + 4096, 0x8000_0001, Access.REMOTE_READ_WRITE);

  @Test
  void theEncodingIsFixedAndKeepsTopBits() {
    assertThat(HexFormat.of().formatHex(KEY.encode())).isEqualTo(VERSION_1);
    ByteBuffer message =
        ByteBuffer.wrap(HexFormat.of().parseHex("ff" + VERSION_1 + "ff"))
            .order(ByteOrder.LITTLE_ENDIAN)
            .position(1);
    assertThat(RemoteKey.decode(message)).isEqualTo(KEY);
    assertThat(message.remaining()).isEqualTo(1);
  }

  @Property(seed = "1", tries = 300)
  void everyKeySurvivesEncoding(
      @ForAll long iova,
      @ForAll @LongRange(min = 1) long length,
      @ForAll int rkey,
      @ForAll @IntRange(min = 2, max = 15) int flags) {
    RemoteKey key =
        RemoteKey.of(
            Ranges.wraps(iova, length) ? -length : iova,
            length,
            rkey,
            Access.fromVerbsFlags(flags));
    assertThat(RemoteKey.decode(key.encode())).isEqualTo(key).hasSameHashCodeAs(key);
  }

  @Property(seed = "2", tries = 1000)
  void otherBytesAreRefusedOrMeanExactlyThemselves(
      @ForAll byte[] noise, @ForAll @IntRange(max = 24) int from, @ForAll boolean cut) {
    byte[] bytes =
        Arrays.copyOf(KEY.encode(), cut ? from + noise.length : RemoteKey.ENCODED_LENGTH);
    System.arraycopy(noise, 0, bytes, from, Math.min(noise.length, bytes.length - from));
    try {
      assertThat(RemoteKey.decode(bytes).encode()).isEqualTo(bytes);
    } catch (IllegalArgumentException refused) {
      assertThat(refused.getMessage()).isNotBlank();
    }
  }

  @ParameterizedTest
  @CsvSource({
    "'', truncated",
    "01070000, truncated",
    "03, unknown version 3",
    "020700000000000100000000000000000000000000000001, damaged",
    "0107000000000001ffffffffffffffff0000000000000002, wraps",
    "010700000000000100000000000000000000000000000000, must be positive",
    "010100000000000100000000000000000000000000000001, remote right",
    "010700010000000100000000000000000000000000000001, damaged",
    VERSION_1 + "00, not 25"
  })
  void badBytesAreNamed(String hex, String cause) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> RemoteKey.decode(HexFormat.of().parseHex(hex)))
        .withMessageContaining(cause);
  }

  @Test
  void theEmptyKeyHasAnEncodingOfItsOwn() {
    RemoteKey empty = RemoteKey.empty(Access.REMOTE_READ);
    assertThat(HexFormat.of().formatHex(empty.encode())).isEqualTo("0204" + "00".repeat(22));
    assertThat(RemoteKey.decode(empty.encode())).isEqualTo(empty).matches(RemoteKey::isEmpty);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> RemoteKey.of(0, 0, 0, Access.REMOTE_READ));
  }

  @Test
  void aSliceStaysInRange() {
    assertThat(KEY.slice(1L << 32, 4096))
        .isEqualTo(RemoteKey.of(0xffff_ffff_0000_0000L, 4096, KEY.rkey(), KEY.access()));
    for (long offset : new long[] {-1, (1L << 32) + 1, Long.MAX_VALUE}) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> KEY.slice(offset, 4096))
          .withMessageContaining("outside");
    }
  }
}
