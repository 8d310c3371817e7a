package io.mkey4j.ksm.internal.entries;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The life of a cache's entries, whatever they hold and are looked up by: limits, eviction and
 * release.
 *
 * <p>An entry is published, then retired (out of the index), then closed by its last user. It also
 * closes, used or not, with what it was inserted under. This object's monitor guards the cache's
 * index too. It is never held over a release or an event: those wait in a {@link Deferred}.
 */
public final class Entries implements ObservableCache {
  /** Finds the published entries. It is called under the monitor. */
  public interface Index {
    void add(Entry entry);

    void remove(Entry entry);
  }

  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  public final CacheEvents events;
  public final Node owner;
  private final AtomicBoolean warnedOfUsers = new AtomicBoolean();

  @GuardedBy("this")
  private final EntryTable table;

  /** Those that have no user and are not yet freed: under way, or refused. */
  @GuardedBy("this")
  private final Set<Entry> releasing = new LinkedHashSet<>();

  @GuardedBy("this")
  private @Nullable FreedSweep sweep;

  /** Listeners run on {@code callbacks}. */
  public Entries(
      String name, Node owner, Executor callbacks, Index index, int maxRegions, long maxBytes) {
    this.owner = owner;
    this.events = new CacheEvents(name, callbacks);
    this.table = new EntryTable(index, maxRegions, maxBytes);
  }

  /** Lets idle entries give way in the process's shortages, until the owner has gone. */
  public void giveWayOn(Pd pd) {
    Reclaimer reclaimer =
        new Reclaimer() {
          @Override
          public Pd pd() {
            return pd;
          }

          @Override
          public long reclaimable(Shortage shortage) {
            return weight(shortage);
          }

          @Override
          public boolean relieve(Shortage shortage, long amount) {
            return evict(shortage, amount);
          }
        };
    owner.whenDeallocated(() -> Reclaimers.remove(reclaimer));
    Reclaimers.add(reclaimer);
  }

  /**
   * Publishes a new entry, on which the caller has a reference. If this throws, the caller closes
   * the entry's node.
   *
   * @param parents what it closes with, which the caller has entered
   * @param replaced the entries that it makes useless; null if it is to serve that caller alone
   */
  public synchronized void insert(
      Entry entry,
      List<? extends Node> parents,
      @Nullable List<? extends Entry> replaced,
      Deferred after) {
    parents.forEach(entry.node::dependOn);
    if (replaced == null) {
      retire(entry, after);
      return;
    }
    for (Entry old : replaced) {
      retire(old, Kind.MERGE, null, after);
    }
    if (FreedSweep.covers(entry)) {
      sweep = sweep != null ? sweep : new FreedSweep(this);
      sweep.request();
    }
    table.publish(entry);
    if (entry.isOwned()) {
      after.report(this, Kind.INSERT, entry.start, entry.length(), null);
      evictWhileOverLimit(after);
    }
  }

  /** Takes an entry out of the index, unless it is out. It is released once it is idle. */
  public synchronized void retire(Entry entry, Kind kind, @Nullable Cause cause, Deferred after) {
    if (!entry.retired) {
      after.report(this, kind, entry.start, entry.length(), cause);
      retire(entry, after);
    }
  }

  /**
   * Drops a user's reference, evicts what is then over a limit, and says whether that has closed
   * the entry.
   */
  public synchronized boolean release(Entry entry, Deferred after) {
    boolean last = entry.node.release();
    if (last) {
      noteIdle(entry);
    } else if (entry.node.refCount() == 0 && !entry.retired) {
      table.enqueue(entry);
      joinShare(entry, after);
    }
    evictWhileOverLimit(after);
    return last;
  }

  private synchronized void evictWhileOverLimit(Deferred after) {
    for (Entry victim; table.overLimit() != null && (victim = table.victim(null)) != null; ) {
      retire(victim, Kind.EVICT, table.overLimit(), after);
    }
  }

  /**
   * Makes a change, and returns only when none of the chosen entries is idle and unreleased, even
   * one that another thread is releasing or whose release was refused before. It throws a refusal.
   *
   * @param change runs under the monitor, and retires only chosen entries
   */
  public void changeAndAwait(Predicate<Entry> chosen, Consumer<Deferred> change) {
    Teardown teardown = new Teardown();
    try (Deferred after = new Deferred()) {
      List<Entry> idle;
      synchronized (this) {
        change.accept(after);
        idle = releasing.stream().filter(chosen).toList();
        after.forgetReleases();
      }
      for (int i = 0; i < idle.size(); i++) {
        teardown.run(idle.get(i).node::close);
      }
    }
    teardown.finish();
  }

  /** Retires every entry that it owns, and waits as {@link #changeAndAwait} does. */
  public void flush(Predicate<Entry> chosen) {
    changeAndAwait(
        any -> true,
        after -> {
          for (Entry entry : published()) {
            if (entry.isOwned() && chosen.test(entry)) {
              retire(entry, Kind.EVICT, Cause.FLUSH, after);
            }
          }
        });
  }

  public synchronized List<Entry> published() {
    return table.all();
  }

  public synchronized boolean isOverLimit() {
    return table.overLimit() != null;
  }

  /** The bytes that can be added before anything is evicted. */
  public synchronized long room() {
    return table.room();
  }

  @Override
  public CacheStats stats() {
    return stats(0);
  }

  /** With hits that were counted elsewhere. */
  public synchronized CacheStats stats(long moreHits) {
    return events.stats(moreHits, table.regions(), table.bytes());
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    events.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    events.removeListener(listener);
  }

  @Override
  public CompletableFuture<Void> whenDelivered() {
    return events.whenDelivered();
  }

  /** Its node has closed, perhaps with a parent. */
  void closing(Entry entry) {
    boolean wasPublished;
    boolean used;
    synchronized (this) {
      wasPublished = table.retire(entry);
      used = !entry.node.closeWhenUnreferenced();
      if (!used) {
        noteIdle(entry);
      }
    }
    if (wasPublished && owner.isOpen()) {
      events.event(Kind.INVALIDATE, entry.start, entry.length());
    } else if (used
        && entry.isOwned()
        && !owner.isOpen()
        && warnedOfUsers.compareAndSet(false, true)) {
      LOG.warn("closing {} also ends the leases on its cache entries, such as {}", owner, entry);
    }
  }

  synchronized boolean takeUsed(Entry entry) {
    return entry.takeUsed();
  }

  /** Takes an entry out of its {@link IdleShare}. If it is in use, its last user brings it back. */
  synchronized void evictIfIdle(Entry entry, Deferred after) {
    entry.countUsers();
    entry.leaveShare();
    if (entry.node.refCount() == 0) {
      retire(entry, Kind.EVICT, Cause.MAX_BYTES, after);
    }
  }

  synchronized void freed(Entry entry) {
    if (entry.isOwned()) {
      Reclaimers.released();
    }
    entry.freed = true;
    releasing.remove(entry);
  }

  @GuardedBy("this")
  private void retire(Entry entry, Deferred after) {
    table.retire(entry);
    if (entry.node.closeWhenUnreferenced()) {
      noteIdle(entry);
      after.release(entry.node);
    }
  }

  @GuardedBy("this")
  private void joinShare(Entry entry, Deferred after) {
    Footprint footprint = entry.footprint;
    if (footprint == null || footprint.idleLimit() == Footprint.EXEMPT) {
      return;
    }
    if (footprint.bytes() > footprint.idleLimit()) {
      // It can never fit, so it must not push the others out.
      evictIfIdle(entry, after);
      return;
    }
    IdleShare share = IdleShare.of(footprint);
    entry.share = share;
    share.add(entry, footprint);
    after.then(() -> share.trim(footprint.idleLimit()));
  }

  @GuardedBy("this")
  private void noteIdle(Entry entry) {
    if (!entry.freed) {
      releasing.add(entry);
    }
  }

  private synchronized long weight(Shortage shortage) {
    return table.weight(shortage);
  }

  // With no victim left, what others are releasing, or have failed to, is still idle.
  private boolean evict(Shortage shortage, long amount) {
    List<Entry> going = new ArrayList<>();
    try (Deferred after = new Deferred()) {
      synchronized (this) {
        long freed = 0;
        for (Entry victim;
            freed < amount
                && table.weight(shortage) > 0
                && (victim = table.victim(shortage)) != null; ) {
          freed += victim.weight(shortage);
          going.add(victim);
          retire(
              victim,
              Kind.EVICT,
              shortage == Shortage.WATCHES ? Cause.MAX_REGIONS : Cause.PRESSURE,
              after);
        }
        if (going.isEmpty()) {
          releasing.stream()
              .filter(each -> each.isOwned() && each.weight(shortage) > 0)
              .forEach(going::add);
        }
        after.forgetReleases();
      }
      boolean any = false;
      for (int i = 0; i < going.size(); i++) {
        any |= going.get(i).node.tryClose();
      }
      return any;
    }
  }
}
