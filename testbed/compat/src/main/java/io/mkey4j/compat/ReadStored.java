package io.mkey4j.compat;

import static io.mkey4j.compat.WriteStored.describe;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.Vendor;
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
import java.util.HexFormat;
import java.util.List;

/** Runs on this build, and reads the folder that {@link WriteStored} filled. */
public final class ReadStored {
  private final Path folder;

  private ReadStored(Path folder) {
    this.folder = folder;
  }

  public static void main(String[] arguments) throws IOException {
    ReadStored stored = new ReadStored(Path.of(arguments[0]));
    stored.remoteKey();
    stored.exportToken();
    stored.gpuTokens();
    stored.settings();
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

  private void gpuTokens() throws IOException {
    try (KeyDomain domain = KeyDomain.open();
        GpuBridge bridge = GpuBridge.on(domain)) {
      for (Vendor vendor : Vendor.values()) {
        try (GpuImport imported = bridge.open(bytes(vendor + "-token"))) {
          imported.acquire(Access.REMOTE_READ).close();
          byte[] content = new byte[Math.toIntExact(imported.length())];
          bridge.copyToHost(ByteBuffer.wrap(content), imported.address());
          expect(
              "the memory behind the " + vendor + " token",
              WriteStored.GPU_CONTENT,
              new String(content, StandardCharsets.UTF_8));
        }
      }
    }
  }

  private void settings() throws IOException {
    JsonObject released = JsonParser.parseString(text("params.json")).getAsJsonObject();
    for (String file : List.of("typed.properties", "written.properties")) {
      System.setProperty("mkey4j.config", folder.resolve(file).toString());
      Settings settings = Settings.load();
      for (String name : released.keySet()) {
        expect(
            name + " in " + file,
            released.getAsJsonObject(name).get("value").getAsString(),
            settings.get(name));
      }
    }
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
