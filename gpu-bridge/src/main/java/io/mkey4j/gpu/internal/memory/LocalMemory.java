package io.mkey4j.gpu.internal.memory;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.Footprint;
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
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** A range of this process's own GPU memory, as it was when it was looked up. */
public final class LocalMemory implements MemoryKind {
  private final Backend backend;
  private final List<Allocation> segments;
  private final Path sysfs;
  private volatile @Nullable String fallback;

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

  /** Returns this, or throws if a card must not be given it. */
  public LocalMemory checked() {
    segments.forEach(backend::checkKind);
    return this;
  }

  /** Whether the range is still made of the same segments. */
  public boolean isCurrent() {
    return segments.stream().allMatch(this::isCurrent);
  }

  private boolean isCurrent(Allocation segment) {
    return segment.equals(backend.driver().find(segment.base()));
  }

  public Driver.Device device() {
    return backend.driver().devices().get(segments.get(0).device());
  }

  @Override
  public Footprint footprint() {
    return new Footprint(
        device().uuid(),
        backend.idleLimit(device().memoryBytes()),
        segments.stream()
            .map(segment -> new Footprint.Part(segment, segment.size(), () -> seemsFreed(segment)))
            .toList());
  }

  // A free between two of the driver's calls fails the second, and to let go is always safe.
  private boolean seemsFreed(Allocation segment) {
    try {
      return !isCurrent(segment);
    } catch (RdmaException e) {
      return true;
    }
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
    return !within(cached.address(), cached.length()).stream()
        .allMatch(now -> old.within(now.base(), 1).equals(List.of(now)));
  }

  /** The segments that overlap a range. */
  private List<Allocation> within(long address, long length) {
    int from = countWhile(segment -> segment.end() <= address);
    return segments.subList(
        from, Math.max(from, countWhile(segment -> segment.base() < address + length)));
  }

  private int countWhile(Predicate<Allocation> condition) {
    int low = 0;
    for (int high = segments.size(); low < high; ) {
      int middle = (low + high) >>> 1;
      if (condition.test(segments.get(middle))) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  @Override
  public Mr register(Pd pd, long address, long length, long iova, int flags) {
    backend.prepare(within(address, length));
    RdmaException noDmabuf;
    try {
      return throughDmabuf(pd, address, length, iova, flags);
    } catch (RdmaException e) {
      if (e.isShortage() || backend.dmabuf() == Ternary.YES) {
        throw e;
      }
      noDmabuf = e;
    }
    List<String> signs = backend.driver().peerMemorySigns();
    if (signs.stream().noneMatch(sign -> Files.exists(sysfs.resolve(sign)))) {
      throw neither(
          pd,
          noDmabuf,
          0,
          signs.isEmpty()
              ? "no module for it is known"
              : "no module for it is loaded (looked under %s for %s)".formatted(sysfs, signs));
    }
    try {
      Mr region = pd.register(address, length, iova, flags);
      fallback = "the peer-memory module is used in place of dma-buf: " + noDmabuf.getMessage();
      return region;
    } catch (RdmaException e) {
      // A shortage keeps its errno, so that room is made.
      throw neither(
          pd,
          noDmabuf,
          e.errno() == LibcAbi.EFAULT ? 0 : e.errno(),
          String.valueOf(e.getMessage()));
    }
  }

  private RdmaException neither(Pd pd, RdmaException noDmabuf, int errno, String noModule) {
    return new RdmaException(
        Reason.UNSUPPORTED,
        "cannot register %s memory on %s. dma-buf: %s. Peer memory: %s"
            .formatted(backend.vendor(), pd.deviceName(), noDmabuf.getMessage(), noModule),
        errno,
        0,
        0,
        noDmabuf);
  }

  @Override
  public String registeredBy() {
    return "GpuBridge";
  }

  @Override
  public Optional<String> fallback() {
    return Optional.ofNullable(fallback);
  }

  /** A dma-buf of part of the range, which the caller owns. */
  public Dmabuf export(long address, long length) {
    if (backend.dmabuf() == Ternary.NO) {
      throw new RdmaException(Reason.UNSUPPORTED, "gpu." + backend.vendor() + ".dmabuf is no");
    }
    return backend.driver().exportDmabuf(within(address, 1).get(0), address, length);
  }

  private Mr throughDmabuf(Pd pd, long address, long length, long iova, int flags) {
    Dmabuf dmabuf = export(address, length);
    try {
      return pd.registerDmabuf(dmabuf.fd(), dmabuf.offset(), length, iova, flags);
    } finally {
      // The region holds a reference of its own.
      Libc.close(dmabuf.fd());
    }
  }
}
