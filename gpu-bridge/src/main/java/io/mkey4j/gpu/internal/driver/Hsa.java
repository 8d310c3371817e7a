package io.mkey4j.gpu.internal.driver;

import com.sun.jna.Function;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.DynamicLoader;
import io.mkey4j.verbs.internal.ffi.Library;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** The dma-buf export of the runtime beneath HIP. HIP's own export drops the offset. */
final class Hsa {
  static final String EXPORT = "hsa_amd_portable_export_dmabuf";
  private static final String SONAME = "libhsa-runtime64.so.1";

  private final Function export;

  private Hsa(Function export) {
    this.export = export;
  }

  /** The runtime that HIP links, else the one beside it, else the system's. */
  static Hsa beneath(Calls hip) {
    return new Hsa(
        hip.optional(EXPORT)
            .or(() -> load(hip.file().resolveSibling(SONAME)))
            .orElseThrow(
                () ->
                    new RdmaException(
                        Reason.UNSUPPORTED,
                        "no %s with %s was found: dma-buf needs ROCm 5.6 or later"
                            .formatted(SONAME, EXPORT))));
  }

  private static Optional<Function> load(Path beside) {
    try {
      return Library.lookUp(
          DynamicLoader.load(Files.exists(beside) ? beside.toString() : SONAME), EXPORT);
    } catch (UnsatisfiedLinkError absent) {
      return Optional.empty();
    }
  }

  Dmabuf export(Allocation whole, long address) {
    int[] fd = {-1};
    long[] offset = new long[1];
    int status = export.invokeInt(new Object[] {whole.base(), whole.size(), fd, offset});
    if (status != HipAbi.HSA_SUCCESS) {
      throw new RdmaException(
          Reason.GPU_DRIVER,
          "%s(0x%x, 0x%x, _, _) failed: HSA status 0x%x"
              .formatted(EXPORT, whole.base(), whole.size(), status));
    }
    // Small allocations share a block, and the dma-buf is the block's.
    return new Dmabuf(fd[0], offset[0] + address - whole.base());
  }
}
