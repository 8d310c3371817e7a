package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeySlots;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.RegistrationCache.Attachment;
import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.key.Pinner;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.DirectBuffers;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link RegistrationCache}.
 *
 * <p>It finds {@link Entries} by address. A hit finds an entry's tag in the {@link HitTable} and
 * puts it in one of its thread's {@link Slots}, with no lock and no write that another thread
 * reads. The first hit on an entry takes the lock. Whoever needs to know an entry's leases counts
 * those in the slots in a {@link Hold}.
 */
public final class RegionCache implements RegistrationCache {
  private static final Span EVERYWHERE = new Span(0, Long.MAX_VALUE);

  private final EntryIndex index = new EntryIndex();
  final Entries entries;
  private final SendQueues queues;
  private final Pinner pinner;
  private final @Nullable Watcher watcher;
  private final CacheOptions options;
  private final CacheEvents events;

  // The parts that a hit uses, each a load nearer than through its owner.
  private final LockFreeHits hits;

  private final LeaseRings rings;
  // Keeps of a lease's rights those that its entry has.
  private final int entryRights;

  private final Attachments attachments;
  private final List<Miss> misses = new ArrayList<>();
  private @Nullable DeviceLoss loss;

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
      CacheOptions options,
      SendQueues queues) {
    this.queues = queues;

    this.pinner = pinner;
    this.watcher = watcher;
    this.options = options;
    this.entries =
        new Entries(
            name,
            domain,
            pinner::context,
            index,
            options.maxRegions(),
            options.maxBytes(),
            options.stripes(),
            queues);
    this.attachments = new Attachments(entries, this::forget);
    this.events = entries.events;
    this.hits = entries.hits;

    this.rings = hits.rings;
    this.entryRights = options.trustPeers() ? -1 : Access.LOCAL_WRITE.verbsFlags();
  }

  @Override
  public Lease acquire(long address, long length, Access access) {
    return acquire(address, length, requireNonNull(access, "access"), null);
  }

  @Override
  public Lease acquire(ByteBuffer buffer, Access access) {
    return acquire(DirectBuffers.addressOf(buffer, access), buffer.remaining(), access, buffer);
  }

  private Lease acquire(long address, long length, Access access, @Nullable ByteBuffer buffer) {
    EntryRef ref = hits.guess(address, length, access.verbsFlags() & entryRights);
    Lease lease = ref == null ? null : quickHit(ref, address, length, access, buffer);
    return lease != null ? lease : lookUp(address, length, access, buffer);
  }

  @Override
  public KeySlots slots(int depth, Access access) {
    return entries.domain.whileOpen(
        () -> new CacheSlots(this, queues, depth, access, Leaks.site(options.leakSites())));
  }

  /** An enabled entry that holds the range, once the watcher has no news of it. */
  @Nullable EntryRef findFresh(long address, long length, int flags) {
    EntryRef ref = hits.table.find(address, length, flags);
    // Settling disables a stale entry.
    return ref != null && (!ref.watched || requireNonNull(watcher).settle()) ? ref : null;
  }

  /** An enabled entry from {@link #lend} that holds the range. */
  @Nullable EntryRef findLent(long address, long length, int flags) {
    EntryRef ref = hits.guess(address, length, flags);
    ref = ref != null ? ref : hits.table.find(address, length, flags);
    return ref != null && ref.lent ? ref : null;
  }

  /** The usual hit, if it is on an entry from {@link #lend}; otherwise null. */
  public @Nullable Lease tryLent(long address, long length, Access access) {
    EntryRef ref = hits.guess(address, length, access.verbsFlags() & entryRights);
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
    EntryRef ref = slot < 0 ? null : findFresh(address, length, access.verbsFlags() & entryRights);
    if (ref != null) {
      Lease lease = ring.take(slot, ref.noteHit(ring.bit), address, length, access, buffer);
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
    return attachments.attach(
        address,
        length,
        buffer,
        () -> {
          if (Libc.pageBytes(address, length) <= options.maxBytes()) {
            Lease first = acquire(address, length, access);
            try {
              first.close();
            } catch (Throwable e) {
              Teardown.undo(e, first::close);
              throw e;
            }
          }
        });
  }

  /** Lets leases share the key of owned memory until the result is closed. */
  public Attachment lend(PinnedRange pinned, Resource owner) {
    return attachments.lend(pinned, owner);
  }

  @Override
  public void invalidate(long address, long length) {
    Ranges.checkAddress(address, length);
    entries.changeAndAwait(
        entry -> entry.overlaps(address, address + length),
        after -> forget(address, address + length, Kind.INVALIDATE, any -> true, after));
  }

  /** Drops the entries in a range that were made over memory that is no longer there. */
  public void dropStale(long address, long length, Predicate<CachedRange> stale) {
    entries.change(
        after -> {
          for (Entry entry :
              index.overlapping(address, address + length, (retention, access) -> true)) {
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
    DeferredActions after = entries.deferredActions();
    synchronized (entries.lock) {
      forget(from, to, Kind.STALE, Retention.WATCHED::equals, after);
    }
    return after;
  }

  @Override
  public void flush() {
    entries.flush();
  }

  /** Makes every later lookup fail with a loss that is known. It releases nothing. */
  public void deviceLost(DeviceLoss known) {
    synchronized (entries.lock) {
      loss = known;
      index.all().forEach(hits::disable);
    }
  }

  /** What gives way in a shortage. Closing takes it off the process's list. */
  public Reclaimer reclaimer() {
    return entries;
  }

  /** Releases every entry, leased or not. The domain must be closed to new work. */
  public void close() {
    entries.close();
    attachments.endAll();
  }

  public String name() {
    return events.name();
  }

  @Override
  public CacheStats stats() {
    // Slots count their hits on foreign memory as events.
    return entries.stats(options.hostMemory() ? queues.hits() : 0);
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    events.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    events.removeListener(listener);
  }

  /** The slower ways to a lease: a full lookup, a wait for another thread's miss, or a miss. */
  Lease search(
      long address, long length, Access access, @Nullable ByteBuffer buffer, boolean crowded) {
    Ranges.checkAddress(address, length);
    Access rights = Access.fromVerbsFlags(access.verbsFlags() & entryRights);
    Asked asked =
        new Asked(address, length, rights, buffer, crowded, Leaks.site(options.leakSites()));
    boolean mustSettle = watcher != null;
    boolean settled = false;
    while (true) {
      EntryRef hit = null;
      Miss miss = null;
      synchronized (entries.lock) {
        if (loss != null) {
          loss.check();
        }
        Entry entry = index.find(address, length, rights, settled);
        if (entry != null) {
          hit = hit(entry, asked);
        } else {
          Span lasting =
              options.policy() == CachePolicy.MANUAL
                  ? EVERYWHERE
                  : attachments.around(address, length);
          if (lasting != null || !mustSettle) {
            if (awaitMissServing(asked)) {
              continue;
            }
            miss =
                lasting != null
                    ? merging(asked, lasting)
                    : Miss.exact(
                        needed(asked), rights, settled ? Retention.WATCHED : Retention.LEASED);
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
    // Over a limit, each close must come here, since it may leave an entry to evict.
    if (entry.retention != Retention.LEASED
        && !options.leakSites()
        && (entries.table.overLimit() == null || entry.retention == Retention.LENT)) {
      entries.hits.enable(entry, asked.access, asked.crowded);
    }
    boolean vouches =
        entry.retention == Retention.LEASED && needed(asked).length() == entry.length();
    return entries.hit(entry, vouches, asked.buffer, asked.site);
  }

  // A page lives as long as any of its bytes. But a remote right would reach the neighbours.
  private Span widened(long start, long end, Access access) {
    return options.hostMemory() && !access.isRemote() && end <= Long.MAX_VALUE - Libc.pageSize()
        ? new Span(Ranges.roundDown(start, Libc.pageSize()), Ranges.roundUp(end, Libc.pageSize()))
        : new Span(start, end);
  }

  private Span needed(Asked asked) {
    return widened(asked.address, asked.address + asked.length, asked.access);
  }

  private Miss merging(Asked asked, Span lasting) {
    Span needed = needed(asked);
    // Neighbours that share only the page at either end are left apart.
    long from = needed.start == asked.address ? needed.start : needed.start + Libc.pageSize();
    long to =
        needed.end == asked.address + asked.length ? needed.end : needed.end - Libc.pageSize();
    List<Entry> overlapping =
        from >= to
            ? List.of()
            : index.overlapping(
                from,
                to,
                (retention, rights) ->
                    retention == Retention.KEPT && Entry.sameRemoteRights(rights, asked.access));
    return Miss.merging(
        needed,
        asked.access,
        widened(lasting.start, lasting.end, asked.access),
        overlapping,
        options.maxBytes());
  }

  private boolean awaitMissServing(Asked asked) {
    for (Miss other : misses) {
      // A listener may be running on behalf of that very miss.
      if (!other.spoiled
          && other.contains(asked.address, asked.length)
          && Entry.serves(other.access, asked.access)
          && !Callbacks.inside()) {
        Monitors.await(entries.lock, () -> other.done);
        return true;
      }
    }
    return false;
  }

  private EntryRef load(Miss miss, Asked asked) {
    DeferredActions after = null;
    try {
      after = entries.deferredActions();
      Function<Entry, List<? extends Entry>> replaced = this::madeUselessBy;
      events.event(Kind.MISS, asked.address, asked.length);
      entries.domain.enter();
      try {
        Entry entry = miss.load(pinner, watcher);
        synchronized (entries.lock) {
          return entries.insert(
              entry,
              entry.retention == Retention.LEASED,
              asked.buffer,
              asked.site,
              miss.spoiled ? null : replaced,
              after);
        }
      } finally {
        entries.domain.exit();
      }
    } finally {
      synchronized (entries.lock) {
        misses.remove(miss);
        miss.done = true;
        entries.lock.notifyAll();
      }
      if (after != null) {
        after.runQuietly();
      }
    }
  }

  /** The entries that a new one contains, serves for and outlasts. */
  private List<Entry> madeUselessBy(Entry newer) {
    return index
        .overlapping(
            newer.start,
            newer.end,
            (retention, rights) ->
                retention.isEvictable()
                    && newer.retention.compareTo(retention) <= 0
                    && Entry.serves(newer.access(), rights))
        .stream()
        .filter(old -> newer.contains(old.start, old.length()))
        .toList();
  }

  /** Retires entries in a range, and keeps what is being registered there out of the index. */
  private void forget(
      long from, long to, Kind kind, Predicate<Retention> chosen, DeferredActions after) {
    index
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
}
