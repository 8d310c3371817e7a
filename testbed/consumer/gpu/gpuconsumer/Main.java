package gpuconsumer;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.GpuLease;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.Access;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.concurrent.TimeUnit;

/**
 * Exports each vendor's memory to a second JVM, which registers it. Only another process opens an
 * IPC handle, a struct that JNA must read to pass it by value.
 */
public final class Main {
  public static void main(String[] tokens) throws Exception {
    try (KeyDomain domain = KeyDomain.open();
        GpuBridge bridge = GpuBridge.on(domain)) {
      if (tokens.length == 0) {
        exportEach(bridge);
        return;
      }
      try (GpuImport imported = bridge.open(HexFormat.of().parseHex(tokens[0]));
          GpuLease lease = imported.acquire(Access.REMOTE_READ)) {
        if (lease.length() != 4096 || domain.stats().regions() == 0) {
          throw new AssertionError(domain.dump());
        }
      }
    }
  }

  private static void exportEach(GpuBridge bridge) throws Exception {
    for (Vendor vendor : Vendor.values()) {
      try (GpuBuffer buffer = bridge.gpus(vendor).get(0).allocate(1 << 20);
          GpuExport export = bridge.export(buffer.address(), 4096)) {
        Process importer =
            new ProcessBuilder(
                    Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                    "--module-path=" + System.getProperty("jdk.module.path"),
                    "--module=gpuconsumer/gpuconsumer.Main",
                    HexFormat.of().formatHex(export.token()))
                .inheritIO()
                .start();
        if (!importer.waitFor(60, TimeUnit.SECONDS) || importer.exitValue() != 0) {
          importer.destroyForcibly();
          throw new AssertionError("the importer failed for " + vendor);
        }
      }
    }
  }
}
