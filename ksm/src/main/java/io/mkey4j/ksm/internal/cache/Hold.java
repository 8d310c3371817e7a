package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import java.nio.ByteBuffer;
import java.util.HashSet;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Leases on one entry that are counted under the cache's lock, which guards this. */
final class Hold {
  final Entry entry;

  /** Whether it is a lease on the whole of a {@code LEASED} entry. */
  final boolean vouches;

  final RegionCache cache;
  private final @Nullable Throwable site;

  // Others may find the entry for as long as this is open, so even a dropped lease keeps its
  // buffer.
  @SuppressWarnings("unused")
  private @Nullable ByteBuffer buffer;

  private final Set<Long> leases = new HashSet<>(0);
  private boolean kept;
  private Reaper.@Nullable Watch leakWatch;

  Hold(
      RegionCache cache,
      Entry entry,
      boolean vouches,
      @Nullable ByteBuffer buffer,
      @Nullable Throwable site) {
    this.cache = cache;
    this.entry = entry;
    this.vouches = vouches;
    this.buffer = buffer;
    this.site = site;
  }

  /**
   * Counts the leases that {@code fill} lists. They all refer to {@code ref}, as nothing else does.
   */
  void open(EntryRef ref, Consumer<Set<Long>> fill) {
    Reaper.Watch watch = Reaper.watch(ref, this::dropped);
    try {
      fill.accept(leases);
    } finally {
      if (leases.isEmpty()) {
        watch.cancel();
      } else {
        leakWatch = watch;
        entry.holds++;
        entry.vouchers += vouches ? 1 : 0;
        cache.openHolds.add(this);
      }
    }
  }

  /** The same for one lease that is in no ring. */
  void openOne(EntryRef ref) {
    open(ref, ids -> ids.add(0L));
  }

  /** Ends one lease, if it is open. This and {@link #isAlive} take the cache's lock. */
  void close(LeaseSlot slot, long stamp) {
    cache.closeLease(this, slot, stamp);
  }

  boolean isAlive(LeaseSlot slot, long stamp) {
    synchronized (cache.lock) {
      return !entry.dead && leases.contains(slot.idOf(stamp));
    }
  }

  /** Says whether the lease was open, and was the last. */
  boolean remove(long id) {
    if (!leases.remove(id) || !leases.isEmpty()) {
      return false;
    }
    entry.holds--;
    entry.vouchers -= vouches ? 1 : 0;
    end();
    cache.openHolds.remove(this);
    return true;
  }

  void end() {
    requireNonNull(leakWatch).cancel();
    buffer = null;
    if (kept) {
      Leaks.forget(this);
    }
  }

  // The leases stay open, since a card may still be using the key.
  private void dropped() {
    String what;
    synchronized (cache.lock) {
      if (entry.dead) {
        cache.openHolds.remove(this);
        return;
      }
      kept = true;
      Leaks.keep(this);
      what = toString();
    }
    Leaks.report(what, cache.domain, site);
  }

  @Override
  public String toString() {
    return "%s on the cached range [address=0x%x length=%s access=%s]"
        .formatted(
            leases.size() == 1 ? "a lease" : "each of " + leases.size() + " leases",
            entry.start,
            entry.length(),
            entry.access());
  }
}
