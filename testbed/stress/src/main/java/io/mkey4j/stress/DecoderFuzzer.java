package io.mkey4j.stress;

import io.mkey4j.gpu.internal.ipc.IpcToken;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.key.ExportToken;
import io.mkey4j.ksm.internal.settings.Assignment;
import io.mkey4j.ksm.internal.settings.Setting;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.settings.SettingsFile;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;

/**
 * Jazzer's target. The first byte picks a decoder, which must either refuse the rest with an {@link
 * IllegalArgumentException} or, for the binary formats, give a value that encodes to the same
 * bytes.
 */
public final class DecoderFuzzer {
  private DecoderFuzzer() {}

  public static void fuzzerTestOneInput(byte[] input) {
    if (input.length == 0) {
      return;
    }
    byte[] rest = Arrays.copyOfRange(input, 1, input.length);
    byte[] bytes =
        switch (input[0] & 7) {
          case 5 -> framed(rest, 0x4d4b5801, 60);
          case 6 -> framed(rest, 0x4d4b4701, 160);
          default -> rest;
        };
    try {
      byte[] again =
          switch (input[0] & 3) {
            case 0 -> RemoteKey.decode(bytes).encode();
            case 1 -> ExportToken.decode(bytes).encode();
            case 2 -> IpcToken.decode(bytes).encode();
            default -> readSettings(bytes);
          };
      if (!Arrays.equals(again, bytes)) {
        throw new AssertionError("it encodes to " + HexFormat.of().formatHex(again));
      }
    } catch (IllegalArgumentException refused) {
      // A subclass, such as NumberFormatException, would be a library's message and not ours.
      if (!refused.getClass().equals(IllegalArgumentException.class)
          || refused.getMessage() == null) {
        throw refused;
      }
    }
  }

  // The fuzzer does not find a token's magic and exact size by itself, so half get them.
  private static byte[] framed(byte[] body, int header, int size) {
    return ByteBuffer.allocate(size).putInt(header).put(Arrays.copyOf(body, size - 4)).array();
  }

  // A name's length also picks a setting, so that the fuzzer need not find the names.
  private static byte[] readSettings(byte[] file) {
    for (Assignment line : SettingsFile.parse(file, "fuzz")) {
      List<Setting<?>> all = SettingValues.defaults().declared();
      Settings.defaults()
          .with(all.get(line.name().length() % all.size()).name(), line.text())
          .with(line.name(), line.text());
    }
    return file;
  }
}
