package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.DirectBuffers;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link RegistrationCache}.
 *
 * <p>An entry is published, then retired (out of the index), then dead (released, when its last
 * lease closes). A hit finds an {@link EntryRef} in the {@link HitTable} and stamps a slot of its
 * thread's {@link LeaseRings}, with no lock and no write that another thread reads. The first hit
 * on an entry, and every change, takes the one lock, and leaves its releases and events in {@link
 * DeferredActions}, which run once the lock is free. Whoever needs to know an entry's leases counts
 * those in the rings in a {@link Hold}.
 */
public final class RegionCache implements RegistrationCache {
  private static final Span EVERYWHERE = new Span(0, Long.MAX_VALUE);

  final Object lock = new Object();
  final Resource domain;
  final Set<Hold> openHolds = new HashSet<>();
  private final Pinner pinner;
  private final @Nullable Watcher watcher;
  private final CacheOptions options;
  private final CacheEvents events;
  private final LockFreeHits hits;
  private final EntryTable table;
  private final Releases releases;

  // The parts that a hit uses, each a load nearer than through its owner.
  private final HitTable hitTable;
  private final LeaseRings rings;
  // Keeps of a lease's rights those that its entry has.
  private final int entryRights;

  private final SpanTree<Attached> attachments = new SpanTree<>();
  private final List<Miss> misses = new ArrayList<>();

  /**
   * A cache whose registrations are made while {@code domain} is open.
   *
   * @param watcher if present, it must tell {@link #pagesGone}
   */
  public RegionCache(
      String name,
      Resource domain,
      Pinner pinner,
      @Nullable Watcher watcher,
      CacheOptions options) {
    this.domain = domain;
    this.pinner = pinner;
    this.watcher = watcher;
    this.options = options;
    this.events = new CacheEvents(name);
    this.hits =
        new LockFreeHits(
            lock, options.stripes(), entry -> new Hold(this, entry, false, null, null));
    this.table = new EntryTable(hits, options.maxRegions(), options.maxBytes());
    this.releases = new Releases(lock, pinner);
    this.hitTable = hits.table;
    this.rings = hits.rings;
    this.entryRights = options.trustPeers() ? -1 : Access.LOCAL_WRITE.verbsFlags();
  }

  @Override
  public Lease acquire(long address, long length, Access access) {
    return acquire(address, length, access, null);
  }

  @Override
  public Lease acquire(ByteBuffer buffer, Access access) {
    return acquire(DirectBuffers.addressOf(buffer, access), buffer.remaining(), access, buffer);
  }

  private Lease acquire(long address, long length, Access access, @Nullable ByteBuffer buffer) {
    EntryRef ref = hitTable.guess(address, length, access.verbsFlags() & entryRights);
    Lease lease = ref == null ? null : quickHit(ref, address, length, access, buffer);
    return lease != null ? lease : lookUp(address, length, access, buffer);
  }

  /** The usual hit, if it is on an entry from {@link #lend}; otherwise null. */
  public @Nullable Lease tryLent(long address, long length, Access access) {
    EntryRef ref = hitTable.guess(address, length, access.verbsFlags() & entryRights);
    return ref == null || !ref.lent ? null : quickHit(ref, address, length, access, null);
  }

  /** The usual hit, in straight-line code. */
  private @Nullable Lease quickHit(
      EntryRef ref, long address, long length, Access access, @Nullable ByteBuffer buffer) {
    LeaseRings.Ring ring = rings.current();
    return ref.admits(ring.bit) && !events.wanted()
        ? ring.take(ring.next(), ref, address, length, access, buffer)
        : null;
  }

  /** Every other hit that needs no lock. */
  private Lease lookUp(long address, long length, Access access, @Nullable ByteBuffer buffer) {
    LeaseRings.Ring ring = rings.current();
    int slot = ring.nextFree();
    EntryRef ref = hitTable.find(address, length, access.verbsFlags() & entryRights);
    // Settling disables a stale entry.
    if (ref != null && slot >= 0 && (!ref.watched || requireNonNull(watcher).settle())) {
      ref.noteHit(ring.bit);
      Lease lease = ring.take(slot, ref, address, length, access, buffer);
      if (lease != null) {
        try {
          events.uncountedHit(address, length);
          return lease;
        } catch (Throwable e) {
          Teardown.undo(e, lease::close);
          throw e;
        }
      }
    }
    return search(address, length, access, buffer, slot < 0);
  }

  @Override
  public Attachment attach(long address, long length, Access access) {
    return attach(address, length, access, null);
  }

  @Override
  public Attachment attach(ByteBuffer buffer, Access access) {
    return attach(DirectBuffers.addressOf(buffer, access), buffer.remaining(), access, buffer);
  }

  private Attachment attach(long address, long length, Access access, @Nullable ByteBuffer buffer) {
    Ranges.checkAddress(address, length);
    requireNonNull(access, "access");
    Attached attached = new Attached(address, address + length, null, buffer);
    Lease first = null;
    try {
      // Known memory is to hit with no system call.
      change(
          after -> {
            domain.checkOpen();
            attached.begin();
            forget(address, address + length, Kind.INVALIDATE, Retention.WATCHED::equals, after);
          });
      if (length <= table.maxBytes()) {
        first = acquire(address, length, access);
        first.close();
      }
    } catch (Throwable e) {
      if (first != null) {
        Teardown.undo(e, first::close);
      }
      Teardown.undo(e, attached::close);
      throw e;
    }
    return attached;
  }

  /** Lets leases share the key of owned memory until the result is closed. */
  public Attachment lend(PinnedRange pinned, Resource owner) {
    Entry entry = new Entry(pinned, Retention.LENT, null);
    entry.owner = owner;
    Attached attached = new Attached(entry.start, entry.end, entry, null);
    DeferredActions after = deferredActions();
    try {
      synchronized (lock) {
        attached.begin();
        // Whatever is cached here is from memory that was freed without a word.
        forget(entry.start, entry.end, Kind.STALE, any -> true, after);
        table.publish(entry);
      }
      return attached;
    } catch (Throwable e) {
      Teardown.undo(e, attached::close);
      throw e;
    } finally {
      after.runQuietly();
    }
  }

  @Override
  public void invalidate(long address, long length) {
    Ranges.checkAddress(address, length);
    changeAndAwait(
        address,
        address + length,
        after -> forget(address, address + length, Kind.INVALIDATE, any -> true, after));
  }

  /** Drops the entries in a range that were made over memory that is no longer there. */
  public void dropStale(long address, long length, Predicate<CachedRange> stale) {
    change(
        after -> {
          for (Entry entry :
              table.index.overlapping(address, address + length, (retention, access) -> true)) {
            if (stale.test(entry.pinned)) {
              after.retire(entry, Kind.STALE, null);
            }
          }
        });
  }

  /**
   * Retires the watched entries in a range at once. The caller runs the result with no lock held.
   */
  public DeferredActions pagesGone(long from, long to) {
    DeferredActions after = deferredActions();
    synchronized (lock) {
      forget(from, to, Kind.STALE, Retention.WATCHED::equals, after);
    }
    return after;
  }

  KeyContext context() {
    return pinner.context();
  }

  @Override
  public void flush() {
    changeAndAwait(
        0,
        Long.MAX_VALUE,
        after ->
            entries((retention, access) -> retention != Retention.LENT)
                .forEach(entry -> after.retire(entry, Kind.EVICT, Cause.FLUSH)));
  }

  /** Makes room after the device refused {@code bytes}, and says whether a retry may now work. */
  public boolean relieve(long bytes) {
    DeferredActions after = deferredActions();
    long freed = 0;
    try {
      synchronized (lock) {
        for (Entry victim; freed < bytes && (victim = table.victim()) != null; ) {
          after.retire(victim, Kind.EVICT, Cause.PRESSURE);
          freed += victim.length();
        }
      }
    } finally {
      after.runQuietly();
    }
    return freed > 0 || releases.awaitOne();
  }

  /** Releases every entry, leased or not. The domain must be closed to new work. */
  public void close() {
    List<Runnable> afterwards = new ArrayList<>();
    changeAndAwait(
        0,
        Long.MAX_VALUE,
        after -> {
          entries((retention, access) -> true).forEach(after::retireSilently);
          List<Entry> leased = releases.waiting();
          if (!leased.isEmpty()) {
            after.warn(
                "closing "
                    + domain
                    + " also ends the leases on "
                    + leased.size()
                    + " cache entries");
          }
          leased.forEach(after::release);
          openHolds.forEach(hold -> afterwards.add(hold::end));
          openHolds.clear();
          for (Attached attached : attachments.all()) {
            attached.end();
            afterwards.add(() -> Leaks.forget(attached));
          }
        });
    // Buffers may be freed only now that their keys have gone.
    afterwards.forEach(Runnable::run);
  }

  public String name() {
    return events.name();
  }

  @Override
  public CacheStats stats() {
    synchronized (lock) {
      return events.stats(rings.hits(), table.regions(), table.bytes());
    }
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    events.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    events.removeListener(listener);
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
              after.retryRefused(entry.start, entry.end);
            }
            return;
          }
          endVouching(hold, after);
          if (entry.retired) {
            if (entry.holds == 0) {
              after.release(entry);
            }
          } else if (entry.holds == 0) {
            table.enqueue(entry);
            after.evictWhileOverLimit();
          }
        });
  }

  /** The slower ways to a lease: a full lookup, a wait for another thread's miss, or a miss. */
  private Lease search(
      long address, long length, Access access, @Nullable ByteBuffer buffer, boolean crowded) {
    Ranges.checkAddress(address, length);
    Asked asked =
        new Asked(
            address,
            length,
            Access.fromVerbsFlags(access.verbsFlags() & entryRights),
            buffer,
            crowded,
            Leaks.site(options.leakSites()));
    boolean mustSettle = watcher != null;
    boolean settled = false;
    while (true) {
      EntryRef hit = null;
      Miss miss = null;
      synchronized (lock) {
        Entry entry = table.index.find(asked.address, asked.length, asked.access, settled);
        if (entry != null) {
          hit = hit(entry, asked);
        } else {
          Span lasting = lastingAround(asked);
          if (lasting != null || !mustSettle) {
            if (awaitMissServing(asked)) {
              continue;
            }
            long end = asked.address + asked.length;
            miss =
                lasting != null
                    ? Miss.merging(asked.address, end, asked.access, lasting, table)
                    : Miss.exact(
                        asked.address,
                        end,
                        asked.access,
                        settled ? Retention.WATCHED : Retention.LEASED);
            misses.add(miss);
          }
        }
      }
      if (hit != null || miss != null) {
        EntryRef ref = hit != null ? hit : load(requireNonNull(miss), asked);
        try {
          if (hit != null) {
            events.event(Kind.HIT, address, length);
          }
          return new BackedLease(ref, Backing.NO_TICKET, address, length, access, buffer);
        } catch (Throwable e) {
          Teardown.undo(e, () -> ref.giveBack(Backing.NO_TICKET, length));
          throw e;
        }
      }
      settled = requireNonNull(watcher).settle();
      mustSettle = false;
    }
  }

  private EntryRef hit(Entry entry, Asked asked) {
    entry.used = true;
    // Over a limit, each close must come here, since it may leave an entry to evict.
    if (entry.retention != Retention.LEASED
        && !options.leakSites()
        && (table.overLimit() == null || entry.retention == Retention.LENT)) {
      hits.enable(entry, asked.access, asked.crowded);
    }
    return hold(entry, asked);
  }

  private EntryRef hold(Entry entry, Asked asked) {
    boolean vouches = entry.retention == Retention.LEASED && asked.length == entry.length();
    EntryRef ref = new EntryRef(new Hold(this, entry, vouches, asked.buffer, asked.site), rings, 0);
    ref.hold.open(ref, () -> 1);
    return ref;
  }

  /** The range around a request that is known to stay mapped, if any. */
  private @Nullable Span lastingAround(Asked asked) {
    Span lasting =
        options.policy() == CachePolicy.MANUAL ? EVERYWHERE : attachments.farthestAt(asked.address);
    return lasting != null && lasting.contains(asked.address, asked.length) ? lasting : null;
  }

  private boolean awaitMissServing(Asked asked) {
    for (Miss other : misses) {
      // A listener may be running on behalf of that very miss.
      if (!other.spoiled
          && other.contains(asked.address, asked.length)
          && Entry.serves(other.access, asked.access)
          && !Callbacks.inside()) {
        Monitors.await(lock, () -> other.done);
        return true;
      }
    }
    return false;
  }

  private EntryRef load(Miss miss, Asked asked) {
    DeferredActions after = null;
    try {
      after = deferredActions();
      events.event(Kind.MISS, asked.address, asked.length);
      if (miss.retention == Retention.WATCHED && requireNonNull(watcher).isFull()) {
        evictOne();
      }
      domain.enter();
      try {
        return insert(
            miss,
            miss.load(pinner, watcher, asked.address, asked.length, asked.access),
            asked,
            after);
      } finally {
        domain.exit();
      }
    } finally {
      synchronized (lock) {
        misses.remove(miss);
        miss.done = true;
        lock.notifyAll();
      }
      if (after != null) {
        after.runQuietly();
      }
    }
  }

  private void evictOne() {
    change(
        after -> {
          Entry victim = table.victim();
          if (victim != null) {
            after.retire(victim, Kind.EVICT, Cause.MAX_REGIONS);
          }
        });
  }

  private EntryRef insert(Miss miss, Entry entry, Asked asked, DeferredActions after) {
    synchronized (lock) {
      EntryRef ref = null;
      try {
        ref = hold(entry, asked);
        if (miss.spoiled) {
          after.retireSilently(entry);
          return ref;
        }
        for (Entry old : miss.absorbed) {
          if (!old.retired
              && entry.contains(old.start, old.length())
              && Entry.serves(entry.access(), old.access())) {
            after.retire(old, Kind.MERGE, null);
          }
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
  }

  private List<Entry> entries(BiPredicate<Retention, Access> chosen) {
    return table.index.overlapping(0, Long.MAX_VALUE, chosen);
  }

  private void change(Consumer<DeferredActions> underLock) {
    DeferredActions after = deferredActions();
    try {
      synchronized (lock) {
        underLock.accept(after);
      }
    } finally {
      after.run();
    }
  }

  /** Returns only when no idle key reaches the range, even one that another thread is releasing. */
  private void changeAndAwait(long from, long to, Consumer<DeferredActions> underLock) {
    Teardown.all(
        () -> change(underLock.andThen(after -> after.retryRefused(from, to))),
        () -> releases.await(from, to));
  }

  private DeferredActions deferredActions() {
    return new DeferredActions(table, releases, events);
  }

  /** Retires entries in a range, and keeps what is being registered there out of the index. */
  private void forget(
      long from, long to, Kind kind, Predicate<Retention> chosen, DeferredActions after) {
    table
        .index
        .overlapping(from, to, (retention, access) -> chosen.test(retention))
        .forEach(entry -> after.retire(entry, kind, null));
    misses.forEach(miss -> miss.spoiled |= chosen.test(miss.retention) && miss.overlaps(from, to));
  }

  /** A request that takes the lock. It is {@code crowded} if its thread's ring had no free slot. */
  private record Asked(
      long address,
      long length,
      Access access,
      @Nullable ByteBuffer buffer,
      boolean crowded,
      @Nullable Throwable site) {}

  /** A range that stays mapped until this is closed. */
  private final class Attached extends Span implements Attachment {
    private final @Nullable Entry lent;
    private @Nullable ByteBuffer buffer;
    private boolean open;

    Attached(long start, long end, @Nullable Entry lent, @Nullable ByteBuffer buffer) {
      super(start, end);
      this.lent = lent;
      this.buffer = buffer;
    }

    void begin() {
      open = true;
      attachments.add(this);
      if (buffer != null) {
        Leaks.keep(this);
      }
    }

    void end() {
      open = false;
      attachments.remove(this);
    }

    @Override
    public void close() {
      changeAndAwait(
          start,
          end,
          after -> {
            if (!open) {
              return;
            }
            end();
            forget(start, end, Kind.INVALIDATE, retention -> retention != Retention.LENT, after);
            if (lent != null) {
              if (!lent.retired) {
                after.retire(lent, Kind.INVALIDATE, null);
              }
              after.release(lent);
            }
          });
      Leaks.forget(this);
      buffer = null;
    }
  }
}
