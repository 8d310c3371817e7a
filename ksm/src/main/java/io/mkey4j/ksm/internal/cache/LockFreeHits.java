package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.hit.EntryRows;
import io.mkey4j.ksm.internal.hit.PageTags;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.verbs.Access;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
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

  final HitTable table = new HitTable();
  final PageTags<EntryRef> pages = table.pages;
  final EntryRows rows = new EntryRows();
  final LeaseRings rings;
  private final Object lock;
  final SendQueues queues;

  /** The enabled entries, by tag. */
  private final Map<Integer, EntryRef> enabled = new HashMap<>();

  private Reaper.@Nullable Watch nextSweep;
  private long lastSweep = System.nanoTime() - SWEEP_INTERVAL_NANOS;
  private Map<Integer, Integer> openAtLastSweep = Map.of();

  LockFreeHits(Object lock, int stripes, SendQueues queues) {
    this.queues = queues;
    this.lock = lock;
    this.rings = new LeaseRings(stripes);
  }

  /** Prepares for this thread's next hit on the entry. */
  void enable(RegisteredEntry entry, Access asked, boolean crowded) {
    if (entry.shared == null) {
      scheduleSweep();
      LeaseCount count = new LeaseCount(entry, false, null, null);
      int tag = queues.tags.take(count);
      try {
        count.freeTag = () -> queues.tags.free(tag);
        EntryRef ref = new EntryRef(count, this, tag);
        rows.put(tag, ref.start, ref.end, ref.lkey);
        enabled.put(tag, ref);
        entry.shared = ref;
      } catch (Throwable e) {
        queues.tags.free(tag);
        throw e;
      }
    }
    rows.addRights(entry.shared.tag, asked.verbsFlags());
    table.put(entry.shared, asked.verbsFlags());
    if (crowded) {
      rings.makeRoom();
    }
  }

  /** Counts the entry's leases, and says whether it was hit since eviction last looked. */
  boolean disable(EntryRef ref) {
    ref.disable();
    // If this fails the entry still has its tag, and the next call finishes the work.
    table.remove(ref);
    ref.count.open(ref, () -> rings.count(ref) + queues.count(ref));
    enabled.remove(ref.tag);
    if (enabled.isEmpty() && nextSweep != null) {
      nextSweep.cancel();
      nextSweep = null;
    }
    return ref.takeUsed();
  }

  /** A quicker {@link HitTable#find}, which misses some entries. It takes no lock either. */
  @Nullable EntryRef guess(long address, long length, int flags) {
    EntryRef ref = pages.entryAt(address, flags);
    return ref != null && ref.contains(address, length) && (ref.rights >> flags & 1) != 0
        ? ref
        : null;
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
            .map(enabled::get)
            .filter(Objects::nonNull)
            .limit(ENTRIES_PER_SWEEP)
            .forEach(ref -> ref.count.entry.countUsers());
        openAtLastSweep = open;
      }
      if (!enabled.isEmpty()) {
        scheduleSweep();
      }
    }
  }
}
