package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Another process's allocation. The mapping serves the GPU alone: it cannot be registered, and
 * exporting it may crash, so keys are made from the exporter's dma-buf.
 *
 * @param beforeClosing drops whatever refers to the mapping
 */
public record ImportedMemory(
    Backend backend,
    int device,
    long base,
    long size,
    @Nullable Dmabuf dmabuf,
    Consumer<ImportedMemory> beforeClosing)
    implements MemoryKind, IpcHandleCache.Handle {
  @Override
  public Mr register(Pd pd, long address, long length, long iova, int flags) {
    if (dmabuf == null || backend.dmabuf() == Ternary.NO) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "imported %s memory can be registered only through its exporter's dma-buf, and %s"
              .formatted(
                  backend.vendor(),
                  dmabuf == null
                      ? "the exporter has none: see its log"
                      : "gpu." + backend.vendor() + ".dmabuf is no"));
    }
    return pd.registerDmabuf(dmabuf.fd(), dmabuf.offset() + (address - base), length, iova, flags);
  }

  @Override
  public Optional<String> whyOneRegion() {
    return Optional.of("it is " + backend.vendor() + " device memory of another process");
  }

  @Override
  public void close() {
    Teardown.all(
        () -> beforeClosing.accept(this),
        () -> backend.driver().closeHandle(device, base),
        dmabuf == null ? () -> {} : () -> Libc.close(dmabuf.fd()));
  }
}
