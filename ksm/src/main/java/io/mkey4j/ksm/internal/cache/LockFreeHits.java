package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.hit.EntryRows;
import io.mkey4j.ksm.internal.hit.PageTags;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.verbs.Access;
import java.util.Arrays;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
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

  final HitTable table = new HitTable();
  final PageTags<EntryRef> pages = table.pages;
  final EntryRows rows = new EntryRows();
  final LeaseRings rings;
  private final Object lock;
  private final Function<Entry, Hold> newHold;

  private final SendQueues queues;
  // By tag: the first while an entry is enabled, and the second until its tag is free again.
  private @Nullable EntryRef[] refs = {};
  private @Nullable Hold[] holds = {};
  private int enabled;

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
      int tag = queues.tags.take();
      try {
        entry.shared = newRef(entry, tag);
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
    refs[ref.tag] = null;
    enabled--;
    freeTagIfUnused(ref.hold);
    table.remove(ref);
    if (enabled == 0 && nextSweep != null) {
      nextSweep.cancel();
      nextSweep = null;
    }
  }

  /** A quicker {@link HitTable#find}, which misses some entries. It takes no lock either. */
  @Nullable EntryRef guess(long address, long length, int flags) {
    EntryRef ref = pages.entryAt(address, flags);
    return ref != null && ref.contains(address, length) && (ref.rights >> flags & 1) != 0
        ? ref
        : null;
  }

  private @Nullable EntryRef refOf(int tag) {
    @Nullable EntryRef[] all = refs;
    return tag < all.length ? all[tag] : null;
  }

  /** What has counted the slots with a tag. It takes the lock itself. */
  Hold holdOf(int tag) {
    synchronized (lock) {
      return requireNonNull(holds[tag]);
    }
  }

  void freeTagIfUnused(Hold hold) {
    if (hold.tag != 0 && hold.isIdle() && refs[hold.tag] == null) {
      holds[hold.tag] = null;
      queues.tags.free(hold.tag);
      hold.tag = 0;
    }
  }

  private EntryRef newRef(Entry entry, int tag) {
    if (tag >= refs.length) {
      holds = Arrays.copyOf(holds, 2 * tag);
      refs = Arrays.copyOf(refs, 2 * tag);
    }
    EntryRef ref = new EntryRef(newHold.apply(entry), rings, tag);
    rows.put(tag, ref.start, ref.end, ref.lkey);
    ref.hold.tag = tag;
    holds[tag] = ref.hold;
    refs[tag] = ref;
    enabled++;
    return ref;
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
            .map(this::refOf)
            .filter(Objects::nonNull)
            .limit(ENTRIES_PER_SWEEP)
            .forEach(ref -> disable(ref.hold.entry));
        openAtLastSweep = open;
      }
      if (enabled > 0) {
        scheduleSweep();
      }
    }
  }
}
