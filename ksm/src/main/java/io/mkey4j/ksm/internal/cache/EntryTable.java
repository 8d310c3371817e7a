package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.verbs.internal.seam.Shortage;
import org.jspecify.annotations.Nullable;

/**
 * The entries of a cache: their index, their limits and the order of eviction. It needs the cache's
 * lock.
 *
 * <p>An evictable entry with no hold is in the queue. One that is found to be leased leaves it
 * until its last hold ends, so eviction never looks at the same open lease twice.
 */
@SuppressWarnings(
    "EnumOrdinal") // An array of counts allocates nothing, so a change cannot fail halfway.
final class EntryTable {
  private static final Shortage[] SHORTAGES = Shortage.values();

  final Entries.Index index;
  private final long[] weights = new long[SHORTAGES.length];
  private final LockFreeHits hits;
  private final int maxRegions;
  private final long maxBytes;
  private @Nullable Entry oldest;
  private @Nullable Entry newest;
  private int queued;
  private long regions;
  private long bytes;

  EntryTable(Entries.Index index, LockFreeHits hits, int maxRegions, long maxBytes) {
    this.index = index;
    this.hits = hits;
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

  long maxBytes() {
    return maxBytes;
  }

  void publish(Entry entry) {
    index.add(entry);
    entry.published = true;
    account(entry, 1);
  }

  /** Takes an entry out of the index, if it got there. Its holds then count every lease on it. */
  void retire(Entry entry) {
    hits.disable(entry);
    if (entry.published) {
      index.remove(entry);
      dequeue(entry);
      account(entry, -1);
    }
    entry.retired = true;
  }

  /** Lets an entry whose last hold has ended be evicted. */
  void enqueue(Entry entry) {
    if (entry.queued || !entry.retention.isEvictable()) {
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

  /** An idle entry to evict, by second chance: one that was hit goes to the back of the queue. */
  @Nullable Entry victim(Shortage shortage) {
    // In the second round, a hit since the first no longer saves an entry.
    int round = queued;
    for (int chances = round; oldest != null && chances > -round; chances--) {
      Entry entry = oldest;
      dequeue(entry);
      if (entry.weight(shortage) == 0 || (takeUsed(entry) && chances > 0)) {
        enqueue(entry);
      } else {
        hits.disable(entry);
        if (entry.holds == 0) {
          return entry;
        }
      }
    }
    return null;
  }

  private static boolean takeUsed(Entry entry) {
    boolean used = entry.used;
    entry.used = false;
    if (entry.shared != null) {
      used |= entry.shared.takeUsed();
    }
    return used;
  }

  private void account(Entry entry, int sign) {
    if (entry.retention != Retention.LENT) {
      regions += sign;
      bytes += sign * entry.pinned.pageBytes();
    }
    if (entry.retention.isEvictable()) {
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
