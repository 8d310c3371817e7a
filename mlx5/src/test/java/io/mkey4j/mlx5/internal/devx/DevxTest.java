package io.mkey4j.mlx5.internal.devx;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.ExportedObject;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.command.RefusedCommand;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The expected words are written out from the layouts of Linux's {@code mlx5_ifc.h}. */
class DevxTest {
  private static final KeyLayout WINDOW =
      new KeyLayout(
          0x7f00_0000_0000L,
          0x18_0000,
          1 << 20,
          List.of(
              new KeyLayout.Entry(1 << 20, 0x8000_0101, 0x7f00_0000_0000L),
              new KeyLayout.Entry(1 << 20, 0x8000_0202, 0x7f00_0010_0000L)));

  private final RecordingChannel channel = new RecordingChannel();
  private final ByteBuffer general = channel.page(0);

  @Test
  void capabilitiesComeFromTheCurrentValuesOfEachAdvertisedPage() {
    general.putInt(4, 0x8000_0007).putInt(32, 0x0480_000a).putInt(64, 2);
    channel.page(3).putInt(20, 0x2c);
    channel.page(0x20).putInt(52, 14 << 16).putInt(120, 0x8500_4000);
    assertThat(new Devx(channel).capabilities())
        .isEqualTo(new Capabilities(true, 1024, 4, 1 << 14, 32, 0x4000, 32, false, 7, false, true));
    assertThat(channel.commands)
        .extracting(command -> command.getLong(0))
        .containsExactly(0x0100_0000_0000_0001L, 0x0100_0000_0000_0041L, 0x0100_0000_0000_0007L);
  }

  @Test
  void aRefusedOptionalPageReadsAsNoCapabilityAndTheListFitsTheIoctl() {
    general.putInt(4, 0x8000_0000).putInt(32, 0x0480_003f).putInt(64, 2);
    assertThat(new Devx(channel).capabilities())
        .isEqualTo(new Capabilities(true, 4076, 4, 4096, 0, 0, 0, false, 0, false, true));
  }

  @Test
  void aKsmKeyHasItsWindowRightsAndEntries() {
    channel.reply.putInt(8, 0x80_0009);
    DevxKey key = new Devx(channel).create(WINDOW, Access.REMOTE_READ, 0x5a, 0);
    ByteBuffer sent = channel.last();
    assertThat(key.value()).isEqualTo(0x8000_095a);
    assertThat(sent.getInt(0)).isEqualTo(0x0200_0000);
    assertThat(sent.getInt(16)).as("rr, lr and mode").isEqualTo(0x1700);
    assertThat(sent.getInt(20)).as("qpn and tag").isEqualTo(0xffff_ff5a);
    assertThat(sent.getInt(28)).isEqualTo(RecordingChannel.PDN);
    assertThat(sent.getLong(32)).isEqualTo(WINDOW.start());
    assertThat(sent.getLong(40)).isEqualTo(WINDOW.length());
    assertThat(sent.getInt(72)).as("log_page_size").isEqualTo(20);
    assertThat(sent.getInt(292)).isEqualTo(0x8000_0202);
    assertThat(sent.getLong(296)).isEqualTo(0x7f00_0010_0000L);
    key.destroy();
    assertThat(channel.liveObjects).isZero();
  }

  @ParameterizedTest
  @CsvSource({"0, 0x0600", "1, 0x0e00", "2, 0x2e00", "4, 0x1600", "8, 0x4e00", "15, 0x7e00"})
  void aKlmKeyHasExactlyTheRightsAsked(int flags, int word) {
    KeyLayout list = new KeyLayout(0, 77, 0, List.of(new KeyLayout.Entry(77, 1, 4099)));
    new Devx(channel).create(list, Access.fromVerbsFlags(flags), 0, 0);
    assertThat(channel.last().getInt(16)).isEqualTo(word);
    assertThat(channel.last().getInt(272)).as("byte_count").isEqualTo(77);
    assertThat(channel.last().capacity()).as("with three entries of padding").isEqualTo(272 + 64);
    assertThat(channel.last().getInt(68)).as("translations_octword_size").isEqualTo(4);
    assertThat(channel.last().getInt(96)).as("translations_octword_actual_size").isEqualTo(4);
  }

  @Test
  void aValueThatDoesNotFitItsFieldIsNeverSent() {
    Devx devx = new Devx(channel);
    channel.commands.clear();
    assertThatThrownBy(() -> devx.create(WINDOW, Access.LOCAL_READ, 0x100, 0))
        .hasMessageContaining("mkey_7_0");
    assertThat(channel.commands).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"3, FIRMWARE, bad parameter", "8, OUT_OF_KEYS, limit exceeded"})
  void aRefusalCarriesStatusAndSyndrome(byte status, RdmaException.Reason reason, String text) {
    channel.errno = LibcAbi.EREMOTEIO;
    channel.reply.put(0, status).putInt(4, 0xabcdef);
    assertThatThrownBy(() -> new Devx(channel).create(WINDOW, Access.LOCAL_READ, 0, 0))
        .hasMessageContainingAll("CREATE_MKEY", text, "0xabcdef")
        .extracting("reason", "status", "syndrome")
        .containsExactly(reason, (int) status, 0xabcdef);
  }

  @Test
  void anAliasThatComesBackBadIsDestroyed() {
    channel.reply.putInt(16, 1);
    assertThatThrownBy(() -> new Devx(channel).importKey(new ExportedObject(7, 9, new byte[32]), 0))
        .hasMessageContaining("alias status 1");
    assertThat(channel.liveObjects).isZero();
  }

  @Test
  void theSecretOfAnExportIsSentButNeverReported() {
    Devx devx = new Devx(channel);
    ExportedObject object = devx.export(0x8000_095a);
    assertThat(channel.last().getInt(20)).isEqualTo(0x80_0009);
    assertThat(channel.last().slice(32, 32)).isEqualTo(ByteBuffer.wrap(object.secret()));
    channel.errno = LibcAbi.EREMOTEIO;
    RefusedCommand refused =
        (RefusedCommand) catchThrowable(() -> devx.importKey(object, 0)).getCause();
    assertThat(refused.hex())
        .startsWith("0a00")
        .doesNotContain(HexFormat.of().formatHex(object.secret()));
  }
}
