package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.locks.Lock;
import org.jspecify.annotations.Nullable;

/**
 * The addresses at which one bridge has other processes' memory.
 *
 * <p>A driver gives the same pointer, counted, when a handle is opened again. So several entries of
 * a handle cache may share one mapping. Other bridges hold counts of their own in the driver.
 */
final class ImportTable {
  /**
   * One address, as the parent of its keys. Its references are the cache's entries, and the leases
   * and registrations on it.
   */
  final class Mapping extends Node {
    final ImportedMemory memory;
    private final Lock driverLock;

    private Mapping(ImportedMemory memory, Lock driverLock) {
      this.memory = memory;
      this.driverLock = driverLock;
    }

    @Override
    public boolean isVisible() {
      return false;
    }

    @Override
    protected void deallocate() {
      driverLock.lock();
      try {
        mappings.remove(memory.base(), this);
        memory.close();
      } finally {
        driverLock.unlock();
      }
    }

    @Override
    public String toString() {
      return "the imported memory at 0x%x".formatted(memory.base());
    }
  }

  /** One entry's reference on a mapping. */
  record Share(Mapping mapping, ExporterWatch.Watch watch, @Nullable Footprint footprint)
      implements IpcHandleCache.Handle {
    @Override
    public void close() {
      watch.end();
      mapping.releaseAndClose();
    }
  }

  private final NavigableMap<Long, Mapping> mappings = new ConcurrentSkipListMap<>();
  private final Node bridge;
  private final ForeignKeys keys;

  ImportTable(Node bridge, ForeignKeys keys) {
    this.bridge = bridge;
    this.keys = keys;
  }

  /**
   * Takes over freshly opened memory, even if this fails, and gives its mapping with a reference.
   * The caller holds the driver's lock.
   */
  Mapping add(ImportedMemory memory, Lock driverLock) {
    Mapping known = mappings.get(memory.base());
    if (known != null && known.tryRetain()) {
      memory.close();
      return known;
    }
    Mapping mapping = new Mapping(memory, driverLock);
    try {
      mapping.retain(1);
      mapping.closeWhenUnreferenced();
      mapping.dependOn(bridge);
      keys.own(memory.base(), memory.size(), mapping);
      mappings.put(memory.base(), mapping);
      return mapping;
    } catch (Throwable e) {
      mapping.startClose();
      throw e;
    }
  }

  /** The mapping that holds the range; null if it starts in none. */
  @Nullable Mapping at(long address, long length) {
    Map.Entry<Long, Mapping> below = mappings.floorEntry(address);
    if (below == null || address - below.getKey() >= below.getValue().memory.size()) {
      return null;
    }
    Ranges.checkPart(address - below.getKey(), length, below.getValue().memory.size());
    return below.getValue();
  }
}
