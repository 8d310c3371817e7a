package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.verbs.Access;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Turns hits that take no lock on and off for each entry. It needs the cache's lock.
 *
 * <p>Such a lease is too cheap to watch on its own. But all that refers to a disabled {@link
 * EntryRef} is its open leases, so if it is collected while any are counted, those were dropped.
 * After a collection, entries that are leased are therefore disabled; their next hit enables them.
 */
final class StripedHits {
  private static final long SWEEP_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
  private static final int ENTRIES_PER_SWEEP = 1024;

  final HitTable table = new HitTable();
  final Stripes stripes;
  private final Object lock;
  private final Function<Entry, Hold> newHold;
  private Set<Entry> enabled = new LinkedHashSet<>();
  private Reaper.@Nullable Watch nextSweep;
  private long lastSweep = System.nanoTime() - SWEEP_INTERVAL_NANOS;

  StripedHits(Object lock, int stripeCount, Function<Entry, Hold> newHold) {
    this.lock = lock;
    this.stripes = new Stripes(stripeCount);
    this.newHold = newHold;
  }

  void enable(Entry entry, Access asked) {
    if (entry.striped == null) {
      scheduleSweep();
      enabled.add(entry);
      entry.striped = stripes.take(newHold.apply(entry));
    }
    table.put(entry.striped, asked.verbsFlags());
  }

  /** Afterwards the entry's holds count every lease on it. */
  void disable(Entry entry) {
    EntryRef ref = entry.striped;
    if (ref == null) {
      return;
    }
    entry.striped = null;
    entry.used |= ref.used;
    enabled.remove(entry);
    table.remove(ref);
    int leases = ref.drain();
    if (leases > 0) {
      ref.hold.open(leases, ref);
    }
    stripes.giveBack(ref);
    if (enabled.isEmpty() && nextSweep != null) {
      nextSweep.cancel();
      nextSweep = null;
      enabled = new LinkedHashSet<>();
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
        for (Entry entry : enabled.stream().limit(ENTRIES_PER_SWEEP).toList()) {
          if (requireNonNull(entry.striped).looksLeased()) {
            disable(entry);
          } else {
            enabled.remove(entry);
            enabled.add(entry);
          }
        }
      }
      if (!enabled.isEmpty()) {
        scheduleSweep();
      }
    }
  }
}
