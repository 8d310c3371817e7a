package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeySlots;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.RegistrationCache.Attachment;
import io.mkey4j.ksm.internal.cache.RegisteredEntry.Retention;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.AsyncCalls;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.DirectBuffers;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link RegistrationCache}.
 *
 * <p>It finds {@link Entries} by address. A hit finds an entry's tag in the {@link HitTable} and
 * puts it in one of its thread's {@link Slots}, with no lock and no write that another thread
 * reads. The first hit on an entry takes the lock. Whoever needs to know an entry's leases counts
 * those in the slots in a {@link LeaseCount}.
 */
public final class RegionCache implements RegistrationCache {
  private static final Span EVERYWHERE = new Span(0, Long.MAX_VALUE);

  @GuardedBy("entries")
  private final EntryIndex index;

  final Entries entries;
  private final SendQueues queues;
  private final Pinner pinner;
  private final @Nullable Watcher watcher;
  private final CacheOptions options;
  private final CacheEvents events;

  // The parts that a hit uses, each a load nearer than through its owner.
  final LockFreeHits hits;

  private final LeaseRings rings;
  // Keeps of a lease's rights those that its entry has.
  private final int entryRights;

  private final Attachments attachments;
  private final SingleFlight<Miss> misses;
  private volatile @Nullable DeviceLoss loss;

  /**
   * A cache whose registrations are made while {@code owner} is open, and close with it.
   *
   * @param watcher if present, it must tell {@link #pagesGone}
   */
  public RegionCache(
      String name,
      Node owner,
      Executor callbacks,
      Pinner pinner,
      @Nullable Watcher watcher,
      CacheOptions options,
      SendQueues queues) {
    this.queues = queues;

    this.pinner = pinner;
    this.watcher = watcher;
    this.options = options;
    this.index = new EntryIndex();
    this.entries =
        new Entries(name, owner, callbacks, index, options.maxRegions(), options.maxBytes());
    this.attachments = new Attachments(entries, this);
    this.misses = new SingleFlight<>(entries);
    this.events = entries.events;
    this.hits = new LockFreeHits(entries, options.stripes(), queues);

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
    Lease lease = ref == null ? null : quickHit(ref, address, length, access, buffer, true);
    return lease != null ? lease : lookUp(address, length, access, buffer);
  }

  @Override
  public CompletableFuture<Lease> acquireAsync(long address, long length, Access access) {
    EntryRef ref =
        hits.guess(address, length, requireNonNull(access, "access").verbsFlags() & entryRights);
    try {
      Lease hit = ref == null ? null : quickHit(ref, address, length, access, null, false);
      return hit != null
          ? CompletableFuture.completedFuture(hit)
          : searchAsync(address, length, access);
    } catch (IllegalArgumentException | IllegalStateException | RdmaException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  @Override
  public KeySlots slots(int depth, Access access) {
    return entries.owner.whileOpen(
        () -> new CacheSlots(this, queues, depth, access, Leaks.site(options.leakSites())));
  }

  /** An enabled entry that holds the range, once the watcher has no news of it. */
  @Nullable EntryRef findFresh(long address, long length, int flags) {
    EntryRef ref = hits.table.find(address, length, flags);
    // Settling disables a stale entry.
    return ref != null && (!ref.watched || requireNonNull(watcher).settle()) ? ref : null;
  }

  /** An enabled entry from {@link #borrow} that holds the range. */
  @Nullable EntryRef findBorrowed(long address, long length, int flags) {
    EntryRef ref = hits.guess(address, length, flags);
    ref = ref != null ? ref : hits.table.find(address, length, flags);
    return ref != null && ref.borrowed ? ref : null;
  }

  /** The usual hit, if it is on an entry from {@link #borrow}; otherwise null. */
  public @Nullable Lease tryBorrowed(long address, long length, Access access) {
    EntryRef ref = hits.guess(address, length, access.verbsFlags() & entryRights);
    return ref == null || !ref.borrowed
        ? null
        : quickHit(ref, address, length, access, null, false);
  }

  /** The usual hit, in straight-line code. */
  private @Nullable Lease quickHit(
      EntryRef ref,
      long address,
      long length,
      Access access,
      @Nullable ByteBuffer buffer,
      boolean mayWait) {
    LeaseRings.Ring ring = rings.current();
    return ref.admits(ring.bit) && !events.wanted()
        ? ring.take(ring.next(), ref, address, length, access, buffer, mayWait)
        : null;
  }

  /** Every other hit that needs no lock. */
  private Lease lookUp(long address, long length, Access access, @Nullable ByteBuffer buffer) {
    LeaseRings.Ring ring = rings.current();
    int slot = ring.nextFree();
    EntryRef ref = slot < 0 ? null : findFresh(address, length, access.verbsFlags() & entryRights);
    if (ref != null) {
      Lease lease = ring.take(slot, ref.noteHit(ring.bit), address, length, access, buffer, true);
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
            acquire(address, length, access).close();
          }
        });
  }

  /** Makes the entries within a range close with its owner. If this throws, close the owner. */
  public void own(long address, long length, Node owner) {
    attachments.own(address, length, owner);
  }

  /** The same for a registration of owned memory, whose key leases then share. */
  public void borrow(PinnedRange pinned, Node owner) {
    own(pinned.address(), pinned.length(), owner);
    Span span = new Span(pinned.address(), pinned.address() + pinned.length());
    RegisteredEntry entry =
        new RegisteredEntry(entries, pinner::context, span, pinned, Retention.BORROWED, () -> {});
    try (Deferred after = new Deferred()) {
      entries.insert(entry, List.of(owner), List.of(), after);
    }
  }

  /** The owners of the memory that holds a range. */
  public List<Node> ownersOf(long address, long length) {
    return attachments.ownersOf(address, length);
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
    try (Deferred after = new Deferred()) {
      synchronized (entries) {
        for (RegisteredEntry entry :
            index.overlapping(address, address + length, (retention, access) -> true)) {
          if (stale.test(entry.pinned)) {
            entries.retire(entry, Kind.STALE, null, after);
          }
        }
      }
    }
  }

  /** Retires the watched entries in a range at once. */
  public void pagesGone(long from, long to, Deferred after) {
    forget(from, to, Kind.STALE, Retention.WATCHED::equals, after);
  }

  @Override
  public void flush() {
    entries.flush(any -> true);
  }

  /** Makes every later lookup fail with a loss that is known. It releases nothing. */
  public void deviceLost(DeviceLoss known) {
    synchronized (entries) {
      loss = known;
      entries.published().forEach(entry -> ((RegisteredEntry) entry).countUsers());
    }
  }

  /** Lets idle entries give way in the process's shortages. */
  public void giveWayOn(Pd pd) {
    entries.giveWayOn(pd);
  }

  public String name() {
    return events.name();
  }

  @Override
  public CacheStats stats() {
    // Slots count their hits on foreign memory as events.
    synchronized (entries) {
      return entries.stats(rings.hits() + (options.hostMemory() ? queues.hits() : 0));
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

  @Override
  public CompletableFuture<Void> whenDelivered() {
    return events.whenDelivered();
  }

  /**
   * The slower ways to a lease: a full lookup, a wait for another thread's miss, or a miss.
   *
   * @param crowded whether the thread's ring had no free slot
   */
  Lease search(
      long address, long length, Access access, @Nullable ByteBuffer buffer, boolean crowded) {
    Ranges.checkAddress(address, length);
    return search(new Lookup(address, length, access, buffer, crowded));
  }

  private Lease search(Lookup lookup) {
    try (Deferred after = lookup.after) {
      lookup.settled = watcher != null && !lookup.isKnown() && watcher.settle();
      return lookup.lease(misses.get(lookup));
    }
  }

  private CompletableFuture<Lease> searchAsync(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    Lookup lookup = new Lookup(address, length, access, null, rings.current().nextFree() < 0);
    lookup.settled = watcher != null && watcher.isSettled();
    EntryRef found = lookup.find();
    if (found != null) {
      return CompletableFuture.completedFuture(lookup.lease(found));
    }
    AsyncCalls async = pinner.context().async();
    PendingLease result =
        new PendingLease(
            () -> {
              Deferred after = new Deferred();
              forget(address, address + length, Kind.STALE, Retention.LEASED::equals, after);
              async.execute(after::close);
            });
    lookup.result = result;
    return async.load(result, () -> result.run(() -> search(lookup)));
  }

  /** Retires entries in a range, and keeps what is being registered there out of the index. */
  void forget(long from, long to, Kind kind, Predicate<Retention> chosen, Deferred after) {
    synchronized (entries) {
      index
          .overlapping(from, to, (retention, access) -> chosen.test(retention))
          .forEach(entry -> entries.retire(entry, kind, null, after));
      misses.forEach(
          miss -> miss.spoiled |= chosen.test(miss.retention) && miss.overlaps(from, to));
    }
  }

  /** A request that takes the monitor. */
  private final class Lookup implements SingleFlight.Loader<Miss, EntryRef> {
    private final long address;
    private final long length;
    private final Access rights;
    private final Span needed;
    private final @Nullable ByteBuffer buffer;
    private final boolean crowded;
    private final Access access;
    private final Deferred after = new Deferred();
    private final @Nullable Throwable site = Leaks.site(options.leakSites());

    /** Whether the watcher has no news, so that watched entries hold. */
    private boolean settled;

    /** What an asynchronous caller waits for. */
    private @Nullable PendingLease result;

    private boolean missed;

    Lookup(long address, long length, Access access, @Nullable ByteBuffer buffer, boolean crowded) {
      this.access = access;
      this.address = address;
      this.length = length;
      this.rights = Access.fromVerbsFlags(access.verbsFlags() & entryRights);
      this.needed = widened(address, address + length);
      this.buffer = buffer;
      this.crowded = crowded;
    }

    Lease lease(EntryRef ref) {
      try {
        if (!missed) {
          events.event(Kind.HIT, address, length);
        }
        return new BackedLease(ref, Backing.NO_TICKET, address, length, access, buffer);
      } catch (Throwable e) {
        Teardown.undo(e, () -> ref.giveBack(Backing.NO_TICKET, length));
        throw e;
      }
    }

    @Override
    public @Nullable EntryRef find() {
      DeviceLoss known = loss;
      if (known != null) {
        known.check();
      }
      synchronized (entries) {
        if (isAbandoned()) {
          throw new CancellationException();
        }
        RegisteredEntry entry = index.find(address, length, rights, settled);
        if (entry == null) {
          return null;
        }
        // Over a limit, each close must take the monitor, since it may leave an entry to evict.
        if (entry.retention != Retention.LEASED
            && !options.leakSites()
            && (!entries.isOverLimit() || entry.retention == Retention.BORROWED)) {
          hits.enable(entry, rights, crowded);
        }
        return entry.lease(true, needed.length() == entry.length(), buffer, site);
      }
    }

    @Override
    public boolean isServedBy(Miss other) {
      return !other.spoiled
          && other.contains(address, length)
          && RegisteredEntry.serves(other.access, rights);
    }

    @Override
    public Miss plan() {
      List<Node> owners = attachments.ownersOf(address, length);
      Span lasting =
          owners.isEmpty() && options.policy() == CachePolicy.MANUAL
              ? EVERYWHERE
              : attachments.around(address, length);
      Miss miss =
          lasting != null
              ? Miss.merging(
                  needed,
                  rights,
                  widened(lasting.start, lasting.end),
                  mergeable(),
                  options.maxBytes())
              : Miss.exact(needed, rights, settled ? Retention.WATCHED : Retention.LEASED);
      miss.parents = owners.isEmpty() ? List.of(entries.owner) : owners;
      return miss;
    }

    @Override
    public EntryRef load(Miss miss) {
      missed = true;
      events.event(Kind.MISS, address, length);
      return Node.whileAllOpen(
          miss.parents, () -> insert(miss.load(entries, pinner, watcher), miss));
    }

    private EntryRef insert(RegisteredEntry entry, Miss miss) {
      try {
        // Within an attachment or owned memory, it closes before that can be freed.
        if (miss.parents.contains(entries.owner)) {
          entry.footprint = entry.pinned.memoryKind().footprint();
        }
        synchronized (entries) {
          EntryRef ref = entry.lease(false, true, buffer, site);
          entries.insert(
              entry,
              miss.parents,
              miss.spoiled || isAbandoned() ? null : madeUselessBy(entry),
              after);
          return ref;
        }
      } catch (Throwable e) {
        Teardown.undo(e, entry.node::close);
        throw e;
      }
    }

    private boolean isAbandoned() {
      return result != null && result.isAbandoned();
    }

    private boolean isKnown() {
      synchronized (entries) {
        return index.find(address, length, rights, false) != null
            || attachments.around(address, length) != null;
      }
    }

    // A page lives as long as any of its bytes. But a remote right would reach the neighbours.
    private Span widened(long start, long end) {
      return options.hostMemory() && !rights.isRemote() && end <= Long.MAX_VALUE - Libc.pageSize()
          ? new Span(Ranges.roundDown(start, Libc.pageSize()), Ranges.roundUp(end, Libc.pageSize()))
          : new Span(start, end);
    }

    // Neighbours that share only the page at either end are left apart.
    private List<RegisteredEntry> mergeable() {
      long from = needed.start == address ? needed.start : needed.start + Libc.pageSize();
      long to = needed.end == address + length ? needed.end : needed.end - Libc.pageSize();
      synchronized (entries) {
        return from >= to
            ? List.of()
            : index.overlapping(
                from,
                to,
                (retention, has) ->
                    retention == Retention.CACHED && RegisteredEntry.sameRemoteRights(has, rights));
      }
    }

    /** The entries that a new one contains, serves for and outlasts. */
    @GuardedBy("entries")
    private List<RegisteredEntry> madeUselessBy(RegisteredEntry newer) {
      return index
          .overlapping(
              newer.start,
              newer.end,
              (retention, has) ->
                  retention.isEvictable()
                      && newer.retention.compareTo(retention) <= 0
                      && RegisteredEntry.serves(newer.access(), has))
          .stream()
          .filter(old -> newer.contains(old.start, old.length()))
          .toList();
    }
  }
}
