package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * The addresses at which one bridge has other processes' memory.
 *
 * <p>A driver gives the same pointer, counted, when a handle is opened again. So several entries of
 * a handle cache may share one address, and its keys stay until the last has closed. Other bridges
 * hold counts of their own in the driver. Changes happen in a handle cache's turn with the driver.
 */
final class ImportTable {
  /** One entry's share of an address. */
  final class Share implements IpcHandleCache.Handle {
    private final Mapping mapping;
    private final Runnable afterClose;
    private volatile IpcHandleCache.@Nullable Entry entry;

    private Share(Mapping mapping, Runnable afterClose) {
      this.mapping = mapping;
      this.afterClose = afterClose;
    }

    long base() {
      return mapping.memory.base();
    }

    void belongsTo(IpcHandleCache.Entry made) {
      entry = made;
    }

    @Override
    public void close() {
      ImportedMemory memory = mapping.memory;
      mapping.shares.remove(this);
      if (mapping.shares.isEmpty()) {
        Teardown.all(
            () -> keys.cache().invalidate(memory.base(), memory.size()),
            () -> mappings.remove(memory.base()),
            memory::close,
            afterClose);
      } else {
        afterClose.run();
      }
    }
  }

  private record Mapping(ImportedMemory memory, List<Share> shares) {}

  private final NavigableMap<Long, Mapping> mappings =
      new java.util.concurrent.ConcurrentSkipListMap<>();
  private final ForeignKeys keys;

  ImportTable(ForeignKeys keys) {
    this.keys = keys;
  }

  /** Takes over freshly opened memory, even if this fails. */
  Share add(ImportedMemory memory, Runnable afterClose) {
    Mapping mapping = mappings.get(memory.base());
    if (mapping != null) {
      memory.close();
    } else {
      try {
        // Keys of freed local memory may linger at this address, and hits on imports are not
        // checked.
        keys.dropStale(memory.base(), memory.size(), cached -> true);
        mapping = new Mapping(memory, new CopyOnWriteArrayList<>());
        mappings.put(memory.base(), mapping);
      } catch (Throwable e) {
        Teardown.undo(e, memory::close);
        throw e;
      }
    }
    Share share = new Share(mapping, afterClose);
    mapping.shares.add(share);
    return share;
  }

  /** The memory that holds the range; null if it starts in none. */
  @Nullable ImportedMemory memoryAt(long address, long length) {
    Map.Entry<Long, Mapping> below = mappings.floorEntry(address);
    if (below == null || address - below.getKey() >= below.getValue().memory.size()) {
      return null;
    }
    Ranges.checkPart(address - below.getKey(), length, below.getValue().memory.size());
    return below.getValue().memory;
  }

  /** An entry that keeps the memory open, which the caller releases; null if all have closed. */
  IpcHandleCache.@Nullable Entry retain(ImportedMemory memory) {
    Mapping mapping = mappings.get(memory.base());
    for (Share share : mapping == null ? List.<Share>of() : mapping.shares) {
      IpcHandleCache.Entry entry = share.entry;
      if (entry != null && entry.retain()) {
        return entry;
      }
    }
    return null;
  }
}
