package io.mkey4j.ksm.internal.key;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.mlx5.internal.command.ExportedObject;
import io.mkey4j.verbs.Access;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import net.jqwik.api.constraints.LongRange;
import org.junit.jupiter.api.Test;

class ExportTokenTest {
  // What version 1 stores. Every later release must read it.
  private static final byte[] VERSION_1 =
      HexFormat.of()
          .parseHex("4d4b58010007000400f0100400007f00000000000000000000001000" + "ab".repeat(32));

  @Test
  void theEncodingIsFixed() {
    ExportToken token = ExportToken.decode(VERSION_1);
    assertThat(
            List.of(
                token.object().vhcaId(),
                token.object().index(),
                token.iova(),
                token.length(),
                token.access()))
        .isEqualTo(List.of(7, 0xf01004, 0x7f00_0000_0000L, 4096L, Access.REMOTE_READ));
    assertThat(token.encode()).isEqualTo(VERSION_1);
  }

  @Property(seed = "1", tries = 200)
  void everyTokenSurvivesEncoding(
      @ForAll char vhcaId,
      @ForAll @IntRange(max = 0xffffff) int index,
      @ForAll @LongRange(min = 1) long length,
      @ForAll @IntRange(max = 7) int flags,
      @ForAll byte[] secret) {
    ExportedObject object = new ExportedObject(vhcaId, index, Arrays.copyOf(secret, 32));
    ExportToken token = new ExportToken(object, -length, length, Access.fromVerbsFlags(flags));
    assertThat(ExportToken.decode(token.encode())).usingRecursiveComparison().isEqualTo(token);
  }

  @Property(seed = "2", tries = 1000)
  void otherBytesAreRefusedOrMeanExactlyThemselves(
      @ForAll byte[] noise, @ForAll @IntRange(max = 30) int from, @ForAll boolean cut) {
    byte[] bytes = Arrays.copyOf(VERSION_1, cut ? from + noise.length : VERSION_1.length);
    System.arraycopy(noise, 0, bytes, from, Math.min(noise.length, bytes.length - from));
    try {
      assertThat(ExportToken.decode(bytes).encode()).isEqualTo(bytes);
    } catch (IllegalArgumentException refused) {
      assertThat(refused.getMessage()).isNotBlank();
    }
  }
}
