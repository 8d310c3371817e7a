package io.mkey4j.gpu.internal.memory;

import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.internal.settings.Setting;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.ksm.internal.settings.Values;
import java.util.stream.Stream;

/** One vendor's settings. Every vendor has the same set, and the constants are the rest. */
public record GpuSettings(
    Setting<Boolean> enable,
    Setting<String> library,
    Setting<Ternary> dmabuf,
    Setting<Integer> ipcCacheSize,
    Setting<Boolean> memcpyAsync) {
  public static final Setting<Boolean> CUDA_SYNCHRONIZED =
      new Setting<>(
          "gpu.cuda.synchronized",
          Values::parseBoolean,
          "no",
          "Vouch that the application waits for its own copies to VMM and pool memory, so that it"
              + " may be registered without Gpu.prepareForRdma.");

  public static final Setting<Boolean> ZE_UNCOMPRESSED =
      new Setting<>(
          "gpu.ze.uncompressed",
          Values::parseBoolean,
          "no",
          "Vouch that the application's own Level Zero memory is not compressed, so that it may be"
              + " registered.");

  public static final Setting<String> SOCKET_DIR =
      new Setting<>(
          "gpu.socket_dir",
          Values::parseName,
          "auto",
          "A folder in which exporters and importers also meet, across network namespaces; auto is"
              + " none.");

  public static final Setting<Integer> IDLE_PERCENT =
      new Setting<>(
          "gpu.idle_percent",
          text -> Values.parseCount(text, 0, 100),
          "2",
          "How much of a GPU's memory idle keys, exports and imports may keep alive, in whole"
              + " allocations. Attachments do not count.");

  public static GpuSettings of(Vendor vendor) {
    String prefix = "gpu." + vendor + ".";
    Setting<Boolean> memcpyAsync =
        new Setting<>(
            prefix + "memcpy_async",
            Values::parseBoolean,
            "no",
            "Copy on a private stream, so as not to wait for the application's work.");
    return new GpuSettings(
        new Setting<>(
            prefix + "enable",
            Values::parseBoolean,
            "yes",
            "Whether this vendor's library may be used at all."),
        new Setting<>(
            prefix + "library",
            Values::parseName,
            "auto",
            "The library's path or soname; auto tries the vendor's own."),
        new Setting<>(
            prefix + "dmabuf",
            Values::parseTernary,
            "try",
            "Register through dma-buf; with try, fall back to the peer-memory module; with no, use"
                + " only that."),
        new Setting<>(
            prefix + "ipc_cache_size",
            text -> Values.parseCount(text, 0, Integer.MAX_VALUE),
            "64",
            "Beyond this many exported and opened allocations, idle ones are closed."),
        vendor == Vendor.HIP
            ? memcpyAsync
                .formerly("accelerator_rocm_memcpy_async")
                .formerly("mpi_accelerator_rocm_memcpy_async")
            : memcpyAsync);
  }

  public Stream<Setting<?>> all() {
    return Stream.of(enable, library, dmabuf, ipcCacheSize, memcpyAsync);
  }
}
