package io.mkey4j.bench;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.KeyDomain;
import java.util.HexFormat;
import java.util.function.BiFunction;

/** {@link GpuBenchmark} with and without the cache, on memory that this JVM exports. */
public final class GpuComparison {
  private GpuComparison() {}

  public static void main(String[] args) throws Exception {
    try (KeyDomain domain = KeyDomain.open(RegisterBenchmark.DEVICE);
        GpuBridge bridge = GpuBridge.on(domain);
        GpuBuffer buffer = bridge.gpus(Vendor.CUDA).get(0).allocate(2 << 20);
        GpuExport export = bridge.export(buffer.address(), buffer.length())) {
      String token = HexFormat.of().formatHex(export.token());
      BiFunction<String, String, Contender> with =
          (name, size) ->
              Contender.jmh(
                  name,
                  GpuBenchmark.class,
                  "openAndAcquire",
                  options -> options.param("token", token).param("cacheSize", size));
      System.out.println(
          "Opening and registering 2 MiB of another JVM's CUDA memory, on stand-ins");
      System.out.print(
          PairedRuns.measure(
                  Integer.parseInt(args[0]),
                  with.apply("cached", "64"),
                  with.apply("uncached", "0"))
              .table("microseconds"));
    }
  }
}
