package io.mkey4j.gpu.internal.memory;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A range of this process's own GPU memory, as it was when it was looked up. */
public final class LocalMemory implements MemoryKind {
  private final Backend backend;
  private final List<Allocation> segments;
  private final Path sysfs;
  private @Nullable String fallback;

  private LocalMemory(Backend backend, List<Allocation> segments, Path sysfs) {
    this.backend = backend;
    this.segments = segments;
    this.sysfs = sysfs;
  }

  /** Follows the range from {@code first} through the segments that it covers. */
  public static LocalMemory from(
      Backend backend, Allocation first, long address, long length, Path sysfs) {
    List<Allocation> segments = new ArrayList<>(List.of(first));
    for (long next = first.base() + first.size(); next - address < length; ) {
      Allocation segment = backend.driver().find(next);
      if (segment == null || segment.device() != first.device()) {
        throw new RdmaException(
            Reason.BAD_ADDRESS,
            "%s bytes at 0x%x run past the end of their %s allocation, at 0x%x"
                .formatted(length, address, backend.vendor(), next));
      }
      segments.add(segment);
      next = segment.base() + segment.size();
    }
    return new LocalMemory(backend, segments, sysfs);
  }

  public Backend backend() {
    return backend;
  }

  public List<Allocation> segments() {
    return segments;
  }

  /** Whether a cached registration was made over other memory than is there now. */
  public boolean outdates(CachedRange cached) {
    if (!(cached.memoryKind() instanceof LocalMemory old) || !old.backend.equals(backend)) {
      return true;
    }
    for (Allocation now : segments) {
      boolean overlaps =
          now.base() < cached.address() + cached.length()
              && cached.address() < now.base() + now.size();
      if (overlaps && !old.segments.contains(now)) {
        return true;
      }
    }
    return false;
  }

  @Override
  public Mr register(Pd pd, long address, long length, long iova, int flags) {
    Driver driver = backend.driver();
    segments.forEach(driver::prepareForRdma);
    String noDmabuf = "gpu." + backend.vendor() + ".dmabuf is no";
    if (backend.dmabuf() != Ternary.NO) {
      try {
        return throughDmabuf(pd, address, length, iova, flags);
      } catch (RdmaException e) {
        if (e.errno() == LibcAbi.ENOMEM || backend.dmabuf() == Ternary.YES) {
          throw e;
        }
        noDmabuf = String.valueOf(e.getMessage());
      }
    }
    if (driver.peerMemorySigns().stream().noneMatch(sign -> Files.exists(sysfs.resolve(sign)))) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "cannot register %s memory on %s. dma-buf: %s. Peer memory: no module for it is loaded (looked under %s for %s)"
              .formatted(
                  backend.vendor(), pd.deviceName(), noDmabuf, sysfs, driver.peerMemorySigns()));
    }
    fallback = "the peer-memory module is used in place of dma-buf: " + noDmabuf;
    return pd.register(address, length, iova, flags);
  }

  @Override
  public Optional<String> whyOneRegion() {
    return Optional.of("it is " + backend.vendor() + " device memory");
  }

  @Override
  public Optional<String> fallback() {
    return Optional.ofNullable(fallback);
  }

  private Mr throughDmabuf(Pd pd, long address, long length, long iova, int flags) {
    Allocation first =
        segments.stream()
            .filter(segment -> address - segment.base() < segment.size())
            .findFirst()
            .orElseThrow();
    Dmabuf dmabuf = backend.driver().exportDmabuf(first, address, length);
    try {
      return pd.registerDmabuf(dmabuf.fd(), dmabuf.offset(), length, iova, flags);
    } finally {
      // The region holds a reference of its own.
      Libc.close(dmabuf.fd());
    }
  }
}
