package io.mkey4j.compat;

import com.google.gson.JsonParser;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.ExportedKey;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Runs on a released build, so it may call only what that release has. Its arguments are that
 * build's version, a folder to write to, and a command to run while the exports are open.
 */
public final class WriteStored {
  static final String GPU_CONTENT = "written by a released build";

  private WriteStored() {}

  public static void main(String[] arguments) throws IOException, InterruptedException {
    if (!Features.version().equals(arguments[0])) {
      throw new AssertionError("this is " + Features.version() + ", not " + arguments[0]);
    }
    Path folder = Path.of(arguments[1]);
    writeSettings(folder);
    int status;
    try (KeyDomain domain = KeyDomain.open();
        GpuBridge bridge = GpuBridge.on(domain);
        OwnedMemory memory = domain.allocate(12_345, Access.REMOTE_READ_WRITE);
        ExportedKey exported = memory.export(Access.REMOTE_READ)) {
      write(folder, "remote-key", memory.remote().encode(), memory);
      write(folder, "export-token", exported.token(), exported);
      for (Vendor vendor : Vendor.values()) {
        GpuBuffer buffer = bridge.gpus(vendor).get(0).allocate(1 << 20);
        byte[] content = GPU_CONTENT.getBytes(StandardCharsets.UTF_8);
        long address = buffer.address() + 4608;
        bridge.copyToGpu(address, ByteBuffer.wrap(content));
        Files.write(
            folder.resolve(vendor + "-token"), bridge.export(address, content.length).token());
        if (hasKeysOnlyTokens(arguments[0])) {
          Files.write(
              folder.resolve(vendor + "-keys-token"),
              bridge.exportForKeys(address, content.length).token());
        }
        Files.writeString(
            folder.resolve(vendor + ".expected"), describe(vendor, address, content.length));
      }
      List<String> reader = List.of(arguments).subList(2, arguments.length);
      status = new ProcessBuilder(reader).inheritIO().start().waitFor();
    }
    System.exit(status);
  }

  static boolean hasKeysOnlyTokens(String version) {
    return !version.equals("0.1.0");
  }

  static String describe(Vendor vendor, long address, long length) {
    return "vendor=%s address=0x%x length=%s".formatted(vendor, address, length);
  }

  static String describe(long iova, long length, int key, Access access) {
    return "iova=0x%x length=%s key=0x%x access=%s".formatted(iova, length, key, access);
  }

  private static void write(Path folder, String name, byte[] bytes, MemoryKey key)
      throws IOException {
    Files.write(folder.resolve(name), bytes);
    // An export token names the key's index, without its tag.
    int value = key instanceof ExportedKey ? key.rkey() >>> 8 : key.rkey();
    Files.writeString(
        folder.resolve(name + ".expected"),
        describe(key.iova(), key.length(), value, key.access()));
  }

  /** Every setting, with the value that the release read from the typed file, in its spelling. */
  private static void writeSettings(Path folder) throws IOException {
    Files.write(
        folder.resolve("written.properties"),
        JsonParser.parseString(Files.readString(folder.resolve("params.json")))
            .getAsJsonObject()
            .entrySet()
            .stream()
            .map(each -> each.getKey() + " = " + each.getValue().getAsJsonObject().get("value"))
            .toList());
  }
}
