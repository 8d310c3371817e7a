package io.mkey4j.ksm.internal.entries;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.verbs.internal.seam.Shortage;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The entries of a cache: their index, their limits and the order of eviction. It needs the cache's
 * monitor.
 *
 * <p>An evictable entry with no user is in the queue. One that is found in use leaves it until its
 * last user has gone, so eviction never looks at the same open lease twice.
 */
@SuppressWarnings(
    "EnumOrdinal") // An array of counts allocates nothing, so a change cannot fail halfway.
final class EntryTable {
  private static final Shortage[] SHORTAGES = Shortage.values();

  private final Entries.Index index;
  private final Set<Entry> published = new LinkedHashSet<>();
  private final long[] weights = new long[SHORTAGES.length];

  private final int maxRegions;
  private final long maxBytes;
  private @Nullable Entry oldest;
  private @Nullable Entry newest;
  private int queued;
  private long regions;
  private long bytes;

  EntryTable(Entries.Index index, int maxRegions, long maxBytes) {
    this.index = index;

    this.maxRegions = maxRegions;
    this.maxBytes = maxBytes;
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

  long weight(Shortage shortage) {
    return weights[shortage.ordinal()];
  }

  long room() {
    return maxBytes - bytes;
  }

  List<Entry> all() {
    return List.copyOf(published);
  }

  void publish(Entry entry) {
    index.add(entry);
    published.add(entry);
    account(entry, 1);
  }

  /** Takes an entry out of the index, and says whether it was there. */
  boolean retire(Entry entry) {
    entry.countUsers();
    entry.retired = true;
    if (!published.remove(entry)) {
      return false;
    }
    index.remove(entry);
    entry.leaveShare();
    dequeue(entry);
    account(entry, -1);
    return true;
  }

  /** Lets an entry whose last user has gone be evicted. */
  void enqueue(Entry entry) {
    if (entry.queued || !entry.isEvictable()) {
      return;
    }
    entry.older = newest;
    if (newest == null) {
      oldest = entry;
    } else {
      newest.newer = entry;
    }
    newest = entry;
    entry.queued = true;
    queued++;
  }

  /**
   * An idle entry to evict, by second chance: one that was hit goes to the back of the queue.
   *
   * @param shortage what it must relieve; null for any entry
   */
  @Nullable Entry victim(@Nullable Shortage shortage) {
    // In the second round, a hit since the first no longer saves an entry.
    int round = queued;
    for (int chances = round; oldest != null && chances > -round; chances--) {
      Entry entry = oldest;
      dequeue(entry);
      if ((shortage != null && entry.weight(shortage) == 0) || (entry.takeUsed() && chances > 0)) {
        enqueue(entry);
      } else {
        entry.countUsers();
        if (entry.node.refCount() == 0) {
          return entry;
        }
      }
    }
    return null;
  }

  private void account(Entry entry, int sign) {
    if (entry.isOwned()) {
      regions += sign;
      bytes += sign * entry.bytes();
    }
    if (entry.isEvictable()) {
      for (Shortage shortage : SHORTAGES) {
        weights[shortage.ordinal()] += sign * entry.weight(shortage);
      }
    }
  }

  private void dequeue(Entry entry) {
    if (!entry.queued) {
      return;
    }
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
    entry.queued = false;
    queued--;
  }
}
