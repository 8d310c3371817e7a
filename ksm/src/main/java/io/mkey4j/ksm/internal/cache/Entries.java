package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The life of a cache's entries, whatever they are looked up by: leases, limits, eviction, and
 * releases that are tried again.
 *
 * <p>An entry is published, then retired (out of the index), then dead (released, when its last
 * lease closes). Every change takes the one lock, and leaves its releases and events in {@link
 * DeferredActions}, which run once the lock is free.
 */
public final class Entries implements Reclaimer {
  /** Finds the published entries. It is called under the lock. */
  public interface Index {
    void add(Entry entry);

    void remove(Entry entry);

    List<Entry> all();
  }

  public final Object lock = new Object();
  public final CacheEvents events;
  final Resource domain;
  final Set<Hold> openHolds = new HashSet<>();
  final LockFreeHits hits;
  final EntryTable table;
  private final Supplier<KeyContext> context;
  private final Releases releases = new Releases(lock);

  /** Leases end with {@code domain}. */
  public Entries(
      String name,
      Resource domain,
      Supplier<KeyContext> context,
      Index index,
      int maxRegions,
      long maxBytes,
      int stripes,
      SendQueues queues) {
    this.domain = domain;
    this.context = context;
    this.events = new CacheEvents(name);
    this.hits =
        new LockFreeHits(lock, stripes, queues, entry -> new Hold(this, entry, false, null, null));
    this.table = new EntryTable(index, hits, maxRegions, maxBytes);
  }

  public DeferredActions deferredActions() {
    return new DeferredActions(table, releases, events);
  }

  public void change(Consumer<DeferredActions> underLock) {
    DeferredActions after = deferredActions();
    try {
      synchronized (lock) {
        underLock.accept(after);
      }
    } finally {
      after.run();
    }
  }

  /**
   * Returns only when none of the chosen entries is idle and still registered, even one that
   * another thread is releasing or whose release was refused before.
   */
  public void changeAndAwait(Predicate<Entry> chosen, Consumer<DeferredActions> underLock) {
    Teardown.all(
        () -> change(underLock.andThen(after -> after.retryRefused(chosen))),
        () -> releases.await(chosen));
  }

  /** Counts a hit on a published entry. It needs the lock. */
  public Backing hit(Entry entry, @Nullable Throwable site) {
    return hit(entry, false, null, site);
  }

  EntryRef hit(
      Entry entry, boolean vouches, @Nullable ByteBuffer buffer, @Nullable Throwable site) {
    entry.used = true;
    return hold(entry, vouches, buffer, site);
  }

  /**
   * Takes over a new entry, with one lease on it, even if this fails. It needs the lock.
   *
   * @param replaced gives the entries that it makes useless; null if it serves that lease alone
   */
  public Backing insert(
      Entry entry,
      @Nullable Throwable site,
      @Nullable Function<Entry, List<? extends Entry>> replaced,
      DeferredActions after) {
    return insert(entry, false, null, site, replaced, after);
  }

  EntryRef insert(
      Entry entry,
      boolean vouches,
      @Nullable ByteBuffer buffer,
      @Nullable Throwable site,
      @Nullable Function<Entry, List<? extends Entry>> replaced,
      DeferredActions after) {
    EntryRef ref = null;
    try {
      ref = hold(entry, vouches, buffer, site);
      if (replaced == null) {
        after.retireSilently(entry);
        return ref;
      }
      for (Entry old : replaced.apply(entry)) {
        after.retire(old, Kind.MERGE, null);
      }
      table.publish(entry);
      after.report(entry, Kind.INSERT, null);
      after.evictWhileOverLimit();
      return ref;
    } catch (Throwable e) {
      if (ref != null) {
        ref.hold.remove();
      }
      after.retireSilently(entry);
      throw e;
    }
  }

  public void flush() {
    changeAndAwait(
        any -> true,
        after -> {
          for (Entry entry : table.index.all()) {
            if (entry.retention != Retention.LENT) {
              after.retire(entry, Kind.EVICT, Cause.FLUSH);
            }
          }
        });
  }

  @Override
  public Pd pd() {
    return context().hca().pd();
  }

  @Override
  public long reclaimable(Shortage shortage) {
    synchronized (lock) {
      return table.weight(shortage);
    }
  }

  @Override
  public boolean relieve(Shortage shortage, long amount) {
    DeferredActions after = deferredActions();
    long freed = 0;
    try {
      synchronized (lock) {
        after.retryRefused(any -> true);
        for (Entry victim;
            freed < amount
                && table.weight(shortage) > 0
                && (victim = table.victim(shortage)) != null; ) {
          freed += victim.weight(shortage);
          after.retire(
              victim,
              Kind.EVICT,
              shortage == Shortage.WATCHES ? Cause.MAX_REGIONS : Cause.PRESSURE);
        }
      }
    } finally {
      after.runQuietly();
    }
    return freed > 0 || releases.awaitOne();
  }

  /** Releases every entry, leased or not. The domain must be closed to new work. */
  public void close() {
    Reclaimers.remove(this);
    List<Hold> ended = new ArrayList<>();
    changeAndAwait(
        any -> true,
        after -> {
          table.index.all().forEach(after::retireSilently);
          List<Entry> leased = releases.waiting();
          if (!leased.isEmpty()) {
            after.warn(
                "closing %s also ends the leases on %s cache entries"
                    .formatted(domain, leased.size()));
          }
          leased.forEach(after::release);
          ended.addAll(openHolds);
          openHolds.clear();
        });
    // Buffers may be freed only now that their keys have gone.
    ended.forEach(Hold::end);
  }

  public CacheStats stats(long hitsOfSlots) {
    synchronized (lock) {
      return events.stats(hits.rings.hits() + hitsOfSlots, table.regions(), table.bytes());
    }
  }

  /** The bytes that can be added before anything is evicted. It needs the lock. */
  public long room() {
    return table.maxBytes() - table.bytes();
  }

  KeyContext context() {
    return context.get();
  }

  /** Notes that a lease is closed, although its entry may still be in use. */
  void endVouching(Hold hold) {
    change(after -> endVouching(hold, after));
  }

  // The bytes that only this lease covered may be freed next, so the entry must not be found.
  private static void endVouching(Hold hold, DeferredActions after) {
    if (hold.endVouching() && !hold.entry.retired) {
      after.retire(hold.entry, Kind.STALE, null);
    }
  }

  /** Ends a lease that a hold counts. */
  void closeLease(Hold hold) {
    Entry entry = hold.entry;
    change(
        after -> {
          if (!hold.remove()) {
            if (entry.dead) {
              after.retryRefused(entry::equals);
            }
            return;
          }
          endVouching(hold, after);
          if (entry.holds == 0 && entry.retired) {
            after.release(entry);
          } else if (entry.holds == 0) {
            table.enqueue(entry);
            after.evictWhileOverLimit();
          }
        });
  }

  private EntryRef hold(
      Entry entry, boolean vouches, @Nullable ByteBuffer buffer, @Nullable Throwable site) {
    EntryRef ref = new EntryRef(new Hold(this, entry, vouches, buffer, site), hits.rings, 0);
    ref.hold.open(ref, () -> 1);
    return ref;
  }
}
