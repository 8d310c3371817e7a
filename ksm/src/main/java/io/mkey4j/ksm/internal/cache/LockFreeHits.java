package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.verbs.Access;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Turns hits that take no lock on and off for each entry. It needs the cache's lock.
 *
 * <p>Such a lease is too cheap to watch on its own. But all that refers to a disabled {@link
 * EntryRef} is its leases, so if it is collected while any are open, those were dropped. An entry
 * with a lease that has outlasted two collections is therefore disabled, until its next hit.
 */
final class LockFreeHits {
  private static final long SWEEP_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  private static final int ENTRIES_PER_SWEEP = 64;

  // A send queue's slots hold the tags of several caches.
  private static final Set<Integer> TAGS_IN_USE = ConcurrentHashMap.newKeySet();
  private static final AtomicInteger LAST_TAG = new AtomicInteger();

  final HitTable table = new HitTable();
  final LeaseRings rings;
  private final Object lock;
  private final Function<Entry, Hold> newHold;
  private final Map<Integer, Entry> byTag = new TreeMap<>();
  private final SendQueues queues;
  private Reaper.@Nullable Watch nextSweep;
  private long lastSweep = System.nanoTime() - SWEEP_INTERVAL_NANOS;
  private Map<Integer, Integer> openAtLastSweep = Map.of();

  LockFreeHits(Object lock, int stripes, SendQueues queues, Function<Entry, Hold> newHold) {
    this.queues = queues;
    this.lock = lock;
    this.rings = new LeaseRings(stripes);
    this.newHold = newHold;
  }

  /** Prepares for this thread's next hit on the entry. */
  void enable(Entry entry, Access asked, boolean crowded) {
    if (entry.shared == null) {
      scheduleSweep();
      int tag;
      do {
        tag = LAST_TAG.incrementAndGet() & Integer.MAX_VALUE;
      } while (tag == 0 || !TAGS_IN_USE.add(tag));
      entry.shared = new EntryRef(newHold.apply(entry), rings, tag);
      byTag.put(tag, entry);
    }
    table.put(entry.shared, asked.verbsFlags());
    if (crowded) {
      rings.makeRoom();
    }
  }

  /** Afterwards the entry's holds count every lease on it. */
  void disable(Entry entry) {
    EntryRef ref = entry.shared;
    if (ref == null) {
      return;
    }
    ref.disable();
    // If this fails the entry still has its tag, and the next call finishes the work.
    ref.hold.open(ref, () -> rings.count(ref) + queues.count(ref));
    entry.shared = null;
    entry.used |= ref.takeUsed();
    byTag.remove(ref.tag);
    TAGS_IN_USE.remove(ref.tag);
    table.remove(ref);

    if (byTag.isEmpty() && nextSweep != null) {
      nextSweep.cancel();
      nextSweep = null;
    }
  }

  private void scheduleSweep() {
    if (nextSweep == null) {
      nextSweep = Reaper.watch(new Object(), this::sweep);
    }
  }

  private void sweep() {
    synchronized (lock) {
      nextSweep = null;
      if (System.nanoTime() - lastSweep >= SWEEP_INTERVAL_NANOS) {
        lastSweep = System.nanoTime();
        Map<Integer, Integer> open = rings.open();
        open.entrySet().stream()
            .filter(openAtLastSweep.entrySet()::contains)
            .map(Map.Entry::getValue)
            .distinct()
            .map(byTag::get)
            .filter(Objects::nonNull)
            .limit(ENTRIES_PER_SWEEP)
            .forEach(this::disable);
        openAtLastSweep = open;
      }
      if (!byTag.isEmpty()) {
        scheduleSweep();
      }
    }
  }
}
