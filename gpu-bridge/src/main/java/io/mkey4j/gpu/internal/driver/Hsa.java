package io.mkey4j.gpu.internal.driver;

import com.sun.jna.Function;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.DynamicLoader;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** The dma-buf export of the runtime beneath HIP. HIP's own export drops the offset. */
final class Hsa {
  static final String EXPORT = "hsa_amd_portable_export_dmabuf";
  private static final String INFO = "hsa_amd_pointer_info";
  private static final String SONAME = "libhsa-runtime64.so.1";

  private final Function export;
  private final Function info;

  private Hsa(Function export, Function info) {
    this.export = export;
    this.info = info;
  }

  /** The runtime that HIP links, else the one beside it, else the system's. */
  static Optional<Hsa> beneath(Calls hip) {
    return find(hip, EXPORT).flatMap(export -> find(hip, INFO).map(info -> new Hsa(export, info)));
  }

  static RdmaException missing() {
    return new RdmaException(
        Reason.UNSUPPORTED,
        "no %s with %s was found: dma-buf needs ROCm 5.6 or later".formatted(SONAME, EXPORT));
  }

  private static Optional<Function> find(Calls hip, String name) {
    return hip.optional(name).or(() -> load(hip.file().resolveSibling(SONAME), name));
  }

  private static Optional<Function> load(Path beside, String name) {
    try {
      return Library.lookUp(
          DynamicLoader.load(Files.exists(beside) ? beside.toString() : SONAME), name);
    } catch (UnsatisfiedLinkError absent) {
      return Optional.empty();
    }
  }

  /** Throws for another process's memory, on which the export crashes. Imports have two types. */
  void checkOwn(Allocation allocation) {
    ByteBuffer answer =
        Structs.of(HipAbi.HSA_INFO_SIZE).putInt(HipAbi.HSA_INFO_OWN_SIZE, HipAbi.HSA_INFO_SIZE);
    int status =
        info.invokeInt(new Object[] {allocation.base(), Structs.bytes(answer), 0L, 0L, 0L});
    if (status != HipAbi.HSA_SUCCESS) {
      throw new RdmaException(
          Reason.GPU_DRIVER,
          "%s(0x%x, _, 0, 0, 0) failed: HSA status 0x%x"
              .formatted(INFO, allocation.base(), status));
    }
    int type = answer.getInt(HipAbi.HSA_INFO_TYPE);
    if (type != HipAbi.HSA_TYPE_OWN) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "0x%x is not this process's own allocation (its HSA pointer type is %s), and only its owner can export it: call GpuBridge.export there, and GpuBridge.open here"
              .formatted(allocation.base(), type));
    }
  }

  Dmabuf export(Allocation whole, long address) {
    checkOwn(whole);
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
