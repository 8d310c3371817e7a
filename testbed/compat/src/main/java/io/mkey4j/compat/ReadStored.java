package io.mkey4j.compat;

import static io.mkey4j.compat.WriteStored.describe;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.ipc.IpcToken;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.key.ExportToken;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;

/**
 * Runs on this build. Its arguments are the release's version, the folder that {@link WriteStored}
 * filled, and the file for the breaks.
 */
public final class ReadStored {
  private final Path folder;

  private ReadStored(Path folder) {
    this.folder = folder;
  }

  public static void main(String[] arguments) throws IOException {
    ReadStored stored = new ReadStored(Path.of(arguments[1]));
    stored.remoteKey();
    stored.exportToken();
    stored.gpuTokens(WriteStored.hasKeysOnlyTokens(arguments[0]));
    stored.settings();
    Files.write(Path.of(arguments[2]), stored.changedDefaults());
  }

  private void remoteKey() throws IOException {
    RemoteKey key = RemoteKey.decode(bytes("remote-key"));
    expect(
        "the remote key",
        text("remote-key.expected"),
        describe(key.iova(), key.length(), key.rkey(), key.access()));
  }

  // Each process has a stand-in of its own, so the token can be decoded here but not imported.
  private void exportToken() throws IOException {
    byte[] bytes = bytes("export-token");
    ExportToken token = ExportToken.decode(bytes);
    expect(
        "the export token",
        text("export-token.expected"),
        describe(token.iova(), token.length(), token.object().index(), token.access()));
    HexFormat hex = HexFormat.of();
    expect("its function", hex.formatHex(bytes, 4, 6), "%04x".formatted(token.object().vhcaId()));
    expect("its secret", hex.formatHex(bytes, 28, 60), hex.formatHex(token.object().secret()));
  }

  private void gpuTokens(boolean withKeysOnly) throws IOException {
    try (KeyDomain domain = KeyDomain.open();
        GpuBridge bridge = GpuBridge.on(domain)) {
      for (Vendor vendor : Vendor.values()) {
        try (GpuImport imported = bridge.open(gpuToken(vendor, "-token"))) {
          imported.acquire(Access.REMOTE_READ).close();
          byte[] content = new byte[Math.toIntExact(imported.length())];
          bridge.copyToHost(ByteBuffer.wrap(content), imported.address());
          expect(
              "the memory behind the " + vendor + " token",
              WriteStored.GPU_CONTENT,
              new String(content, StandardCharsets.UTF_8));
        }
        if (withKeysOnly) {
          try (GpuImport imported = bridge.open(gpuToken(vendor, "-keys-token"))) {
            imported.acquire(Access.REMOTE_READ).close();
          }
        }
      }
    }
  }

  /** The stored bytes, once they have decoded with nothing lost. */
  private byte[] gpuToken(Vendor vendor, String suffix) throws IOException {
    String name = vendor + suffix;
    byte[] bytes = bytes(name);
    IpcToken token = IpcToken.decode(bytes);
    expect(
        name,
        text(vendor + ".expected"),
        describe(token.vendor(), token.base() + token.offset(), token.length()));
    HexFormat hex = HexFormat.of();
    expect("the encoding of " + name, hex.formatHex(bytes), hex.formatHex(token.encode()));
    return bytes;
  }

  private void settings() throws IOException {
    JsonObject released = JsonParser.parseString(text("params.json")).getAsJsonObject();
    Settings typed = load("typed.properties");
    Settings written = load("written.properties");
    for (String name : released.keySet()) {
      JsonObject setting = released.getAsJsonObject(name);
      String value = setting.get("value").getAsString();
      expect(name + " in written.properties", value, written.get(name));
      if (!setting.get("source").getAsString().equals("default")) {
        expect(name + " in typed.properties", value, typed.get(name));
      }
    }
  }

  /** A default is not stored, so it may change as the API may. */
  private List<String> changedDefaults() throws IOException {
    JsonObject released = JsonParser.parseString(text("defaults.json")).getAsJsonObject();
    List<String> breaks = new ArrayList<>();
    for (String name : released.keySet()) {
      String before = released.getAsJsonObject(name).get("value").getAsString();
      String today = Settings.defaults().get(name);
      if (!before.equals(today)) {
        breaks.add("%s\tits default was '%s', and is '%s'".formatted(name, before, today));
      }
    }
    return breaks;
  }

  private Settings load(String file) {
    System.setProperty("mkey4j.config", folder.resolve(file).toString());
    return Settings.load();
  }

  private byte[] bytes(String name) throws IOException {
    return Files.readAllBytes(folder.resolve(name));
  }

  private String text(String name) throws IOException {
    return Files.readString(folder.resolve(name));
  }

  private static void expect(String what, String released, String today) {
    if (!released.equals(today)) {
      throw new AssertionError("%s was '%s', but reads as '%s'".formatted(what, released, today));
    }
  }
}
