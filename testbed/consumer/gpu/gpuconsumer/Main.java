package gpuconsumer;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.GpuLease;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.Access;

/** Exports, opens and registers each vendor's memory. IPC handles are structs passed by value. */
public final class Main {
  public static void main(String[] arguments) {
    try (KeyDomain domain = KeyDomain.open();
        GpuBridge bridge = GpuBridge.on(domain)) {
      for (Vendor vendor : Vendor.values()) {
        try (GpuBuffer buffer = bridge.gpus(vendor).get(0).allocate(1 << 20);
            GpuExport export = bridge.export(buffer.address(), 4096);
            GpuImport imported = bridge.open(export.token());
            GpuLease lease = imported.acquire(Access.REMOTE_READ)) {
          if (lease.length() != 4096 || domain.stats().regions() == 0) {
            throw new AssertionError(vendor + ": " + domain.dump());
          }
        }
      }
    }
  }
}
