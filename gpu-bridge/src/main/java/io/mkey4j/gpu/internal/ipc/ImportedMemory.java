package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import org.jspecify.annotations.Nullable;

/**
 * Another process's memory at an address of this one. Keys are made from the exporter's dma-buf: a
 * mapping serves the GPU alone, cannot be registered, and may crash an export. Without a mapping
 * the address is a reservation, which keeps it apart from all other memory.
 *
 * @param device the GPU that has it mapped, or {@link #UNMAPPED}
 */
public record ImportedMemory(
    Backend backend, int device, long base, long size, @Nullable Dmabuf dmabuf)
    implements MemoryKind {
  static final int UNMAPPED = -1;

  /** Maps or reserves. The dma-buf stays the caller's until this has returned. */
  static ImportedMemory open(Backend backend, int device, IpcToken token, @Nullable Dmabuf dmabuf) {
    long base;
    if (device != UNMAPPED) {
      base = backend.driver().openHandle(device, token.handleBytes(), token.size(), dmabuf);
    } else {
      // An iova and its offset in the dma-buf must agree within a page.
      long lead = required(backend, dmabuf).offset() % Libc.pageSize();
      base =
          lead
              + Libc.mmap(
                  0,
                  lead + token.size(),
                  LibcAbi.PROT_NONE,
                  LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS,
                  -1,
                  0);
    }
    return new ImportedMemory(backend, device, base, token.size(), dmabuf);
  }

  public boolean isMapped() {
    return device != UNMAPPED;
  }

  @Override
  public Mr register(Pd pd, long address, long length, long iova, int flags) {
    Dmabuf source = required(backend, dmabuf);
    return pd.registerDmabuf(source.fd(), source.offset() + (address - base), length, iova, flags);
  }

  @Override
  public String registeredBy() {
    return "GpuBridge";
  }

  /** Undoes one {@link #open}. If it throws, it may be repeated. */
  void close() {
    if (isMapped()) {
      backend.driver().closeHandle(device, base);
    } else {
      long lead = base % Libc.pageSize();
      Libc.munmap(base - lead, lead + size);
    }
    if (dmabuf != null) {
      Libc.close(dmabuf.fd());
    }
  }

  private static Dmabuf required(Backend backend, @Nullable Dmabuf dmabuf) {
    if (dmabuf == null || backend.dmabuf() == Ternary.NO) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "imported %s memory can be registered only through its exporter's dma-buf, and %s"
              .formatted(
                  backend.vendor(),
                  dmabuf == null
                      ? "the exporter has none: see its log"
                      : "gpu." + backend.vendor() + ".dmabuf is no"));
    }
    return dmabuf;
  }
}
