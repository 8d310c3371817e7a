package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import java.nio.ByteBuffer;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/** Leases on one entry that are counted under the cache's lock, which guards this. */
final class Hold {
  final Entry entry;

  /** Whether it is an open lease on the whole of a {@code LEASED} entry. */
  private boolean vouches;

  final Entries cache;
  private final @Nullable Throwable site;

  // Others may find the entry for as long as this is open, so even a dropped lease keeps its
  // buffer.
  @SuppressWarnings("unused")
  private @Nullable ByteBuffer buffer;

  /** The tag of the slots that it counts, while that is its own; otherwise 0. */
  int tag;

  private int leases;
  private boolean kept;
  private Reaper.@Nullable Watch leakWatch;

  Hold(
      Entries cache,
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
   * Counts the leases that {@code found} finds. They all refer to {@code ref}, as nothing else
   * does.
   */
  void open(EntryRef ref, IntSupplier found) {
    Reaper.Watch watch = Reaper.watch(ref, this::dropped);
    try {
      cache.openHolds.add(this);
      leases += found.getAsInt();
    } finally {
      if (leases == 0) {
        watch.cancel();
        cache.openHolds.remove(this);
      } else {
        leakWatch = watch;
        entry.holds++;
        entry.vouchers += vouches ? 1 : 0;
      }
    }
  }

  /** Says whether nothing vouches for the entry's memory any more, now that this does not. */
  boolean endVouching() {
    boolean last = vouches && --entry.vouchers == 0;
    vouches = false;
    return last;
  }

  /** Ends one lease, if any is open, and says whether it was the last. */
  boolean remove() {
    if (leases == 0 || --leases > 0) {
      return false;
    }
    entry.holds--;
    end();
    cache.openHolds.remove(this);
    cache.hits.freeTagIfUnused(this);
    return true;
  }

  boolean isIdle() {
    return leases == 0;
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
    return (leases == 1 ? "a lease" : "each of " + leases + " leases") + " on " + entry;
  }
}
