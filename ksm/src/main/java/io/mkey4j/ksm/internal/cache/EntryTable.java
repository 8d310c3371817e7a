package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The entries of a cache: their ids, the index, and the order of eviction. It needs the cache's
 * lock, apart from {@link #find}.
 */
final class EntryTable {
  final SpanIndex<Entry> index = new SpanIndex<>();
  final HitTable hitTable = new HitTable();
  private final HazardSlots hazards;
  private final int maxRegions;
  private final long maxBytes;
  private final List<@Nullable Entry> byId = new ArrayList<>();
  private final Deque<Integer> freeIds = new ArrayDeque<>();
  private @Nullable Entry oldest;
  private @Nullable Entry newest;
  private int queued;
  private long regions;
  private long bytes;

  EntryTable(HazardSlots hazards, int maxRegions, long maxBytes) {
    this.hazards = hazards;
    this.maxRegions = maxRegions;
    this.maxBytes = maxBytes;
  }

  @Nullable Entry find(long address, long length, int flags) {
    return index.find(address, length, flags);
  }

  @Nullable Entry withId(int id) {
    return byId.get(id - 1);
  }

  List<Entry> overlapping(long from, long to) {
    return index.overlapping(from, to);
  }

  /** Which limit is exceeded, if any. */
  @Nullable Cause overLimit() {
    return regions > maxRegions ? Cause.MAX_REGIONS : bytes > maxBytes ? Cause.MAX_BYTES : null;
  }

  long regions() {
    return regions;
  }

  long bytes() {
    return bytes;
  }

  long maxBytes() {
    return maxBytes;
  }

  /** A new entry that no lookup finds yet. */
  Entry create(PinnedRange pinned, Retention retention) {
    if (freeIds.isEmpty()) {
      byId.add(null);
      freeIds.push(byId.size());
    }
    Entry entry = new Entry(freeIds.pop(), pinned, retention);
    byId.set(entry.id - 1, entry);
    hitTable.reserve(entry.id);
    return entry;
  }

  void publish(Entry entry) {
    if (entry.retention != Retention.LEASED) {
      hitTable.publish(entry);
    }
    index.add(entry);
    if (entry.retention == Retention.KEPT) {
      enqueue(entry);
    }
    account(entry, 1);
  }

  /** Takes a published entry out of the index. The caller then drops the index's reference. */
  void retire(Entry entry) {
    entry.retired = true;
    hitTable.unpublish(entry.id);
    index.remove(entry);
    if (entry.retention == Retention.KEPT) {
      dequeue(entry);
    }
    account(entry, -1);
    hazards.handOver(entry);
  }

  /** Marks a retired entry dead, and says whether it was alive. */
  boolean bury(Entry entry) {
    if (entry.dead) {
      return false;
    }
    entry.dead = true;
    byId.set(entry.id - 1, null);
    freeIds.push(entry.id);
    return true;
  }

  /** Every entry that is not dead, retired or not. */
  List<Entry> alive() {
    return byId.stream().filter(Objects::nonNull).toList();
  }

  boolean isIdle(Entry entry) {
    return entry.retention == Retention.KEPT
        && !entry.retired
        && entry.onlyIndexed()
        && !hazards.holds(entry);
  }

  /**
   * An idle entry to evict, by second chance: one that was hit goes to the back of the queue.
   *
   * @param patience how many leased entries to pass over before giving up
   */
  @Nullable Entry victim(int patience) {
    // In the second round, a hit since the first no longer saves an entry.
    for (long step = 0; step < 2L * queued && patience > 0; step++) {
      Entry entry = requireNonNull(oldest);
      if (!hitTable.takeUsed(entry.id) || step >= queued) {
        if (isIdle(entry)) {
          return entry;
        }
        patience--;
      }
      dequeue(entry);
      enqueue(entry);
    }
    return null;
  }

  private void account(Entry entry, int sign) {
    if (entry.retention != Retention.LENT) {
      regions += sign;
      bytes += sign * entry.length();
    }
  }

  private void enqueue(Entry entry) {
    entry.older = newest;
    if (newest == null) {
      oldest = entry;
    } else {
      newest.newer = entry;
    }
    newest = entry;
    queued++;
  }

  private void dequeue(Entry entry) {
    if (entry.older == null) {
      oldest = entry.newer;
    } else {
      entry.older.newer = entry.newer;
    }
    if (entry.newer == null) {
      newest = entry.older;
    } else {
      entry.newer.older = entry.older;
    }
    entry.older = null;
    entry.newer = null;
    queued--;
  }
}
