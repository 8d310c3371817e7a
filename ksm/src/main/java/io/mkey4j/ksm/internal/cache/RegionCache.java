package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.DirectBuffers;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link RegistrationCache}.
 *
 * <p>An entry is published, then retired (out of the index), then dead (released, when its last
 * reference goes). A hit takes no lock: it finds an id in {@link SpanIndex}, checks it in {@link
 * HitTable}, and protects it in {@link HazardSlots}, or by a counted {@link Hold} when the thread's
 * slots are taken. Every other change is made under one lock, and leaves its events and releases in
 * an {@link DeferredActions}, which runs once the lock is free.
 */
public final class RegionCache implements RegistrationCache {
  private static final Span EVERYWHERE = new Span(0, Long.MAX_VALUE, 0, 0);
  private static final int EVICTION_PATIENCE = 64;

  private final Object lock = new Object();
  private final Resource domain;
  private final Pinner pinner;
  private final CachePolicy policy;
  private final CacheEvents events;
  private final HazardSlots hazards;
  private final EntryTable table;
  private final Releases releases;

  // The parts that a hit uses, each a load nearer than through its owner.
  private final SpanIndex<Entry> index;
  private final HitTable hitTable;
  private final Slot[] slots;

  /** Whether leased entries keep the cache over a limit, so that closing a lease should evict. */
  volatile boolean overLimit;

  private final SpanIndex<Span> attachments = new SpanIndex<>();
  private final List<Miss> misses = new ArrayList<>();
  private int lastAttachment;

  /** A cache whose registrations are made while {@code domain} is open. */
  public RegionCache(String name, Resource domain, Pinner pinner, CacheOptions options) {
    this.domain = domain;
    this.pinner = pinner;
    this.policy = options.policy();
    this.hazards = new HazardSlots(this, options.stripes());
    this.events = new CacheEvents(name);
    this.table = new EntryTable(hazards, options.maxRegions(), options.maxBytes());
    this.releases = new Releases(lock, table, pinner);
    this.index = table.index;
    this.hitTable = table.hitTable;
    this.slots = hazards.slots;
  }

  // Small, with one allocation site, so that it is inlined and the lease need not be allocated.
  @Override
  public Lease acquire(long address, long length, Access access) {
    Slot slot = OutOfLine.claim(this, address, length, access);
    return new CacheLease(slot, address, length, access);
  }

  @Override
  public Lease acquire(ByteBuffer buffer, Access access) {
    return new BufferLease(
        acquire(DirectBuffers.addressOf(buffer, access), buffer.remaining(), access), buffer);
  }

  @Override
  public Attachment attach(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    requireNonNull(access, "access");
    domain.checkOpen();
    Runnable end = attachment(address, length, null);
    try {
      if (length <= table.maxBytes()) {
        acquire(address, length, access).close();
      }
    } catch (RuntimeException e) {
      Teardown.undo(e, end);
      throw e;
    }
    return end::run;
  }

  /** Lets leases share the key of owned memory until the result is run. */
  public Runnable lend(PinnedRange pinned) {
    Entry entry;
    synchronized (lock) {
      entry = table.create(pinned, Retention.LENT);
    }
    Runnable end = attachment(entry.start, entry.length(), entry);
    // Whatever is cached here is from memory that was freed without a word.
    change(
        after -> {
          forget(entry.start, entry.end, Kind.STALE, other -> true, after);
          table.publish(entry);
        });
    return end;
  }

  @Override
  public void invalidate(long address, long length) {
    Ranges.checkAddress(address, length);
    change(after -> forget(address, address + length, Kind.INVALIDATE, entry -> true, after));
  }

  /** Drops the entries in a range that were made over memory that is no longer there. */
  public void dropStale(long address, long length, Predicate<CachedRange> stale) {
    change(
        after ->
            after.retireOverlapping(
                address, address + length, Kind.STALE, entry -> stale.test(entry.pinned)));
  }

  /** The registration behind an open lease of this cache. */
  public PinnedRange pinnedUnder(Lease lease) {
    synchronized (lock) {
      return requireNonNull(table.withId(((CacheLease) lease).entryId())).pinned;
    }
  }

  @Override
  public void flush() {
    change(
        after ->
            table.alive().stream()
                .filter(entry -> !entry.retired && entry.retention != Retention.LENT)
                .forEach(entry -> after.retire(entry, Kind.EVICT, Cause.FLUSH)));
  }

  /** Makes room after the device refused {@code bytes}, and says whether a retry may now work. */
  public boolean relieve(long bytes) {
    DeferredActions after = deferredActions();
    long freed = 0;
    synchronized (lock) {
      for (Entry victim; freed < bytes && (victim = table.victim(Integer.MAX_VALUE)) != null; ) {
        after.retire(victim, Kind.EVICT, Cause.PRESSURE);
        freed += victim.length();
      }
      if (freed == 0) {
        return releases.awaitOne();
      }
    }
    after.runQuietly();
    return true;
  }

  /** Releases every entry, leased or not. The domain must be closed to new work. */
  public void close() {
    List<Entry> alive;
    synchronized (lock) {
      alive = table.alive();
      alive.stream().filter(entry -> !entry.retired).forEach(table::retire);
    }
    Teardown teardown = new Teardown();
    alive.forEach(entry -> teardown.run(() -> releases.release(entry)));
    releases.awaitAll();
    teardown.finish();
  }

  public String name() {
    return events.name();
  }

  /** How many entries have an open lease. */
  public long leased() {
    synchronized (lock) {
      return table.alive().stream()
          .filter(entry -> entry.retired || !entry.onlyIndexed() || hazards.holds(entry))
          .count();
    }
  }

  @Override
  public CacheStats stats() {
    synchronized (lock) {
      return events.stats(hazards.hits(), table.regions(), table.bytes());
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

  /** Closes a lease that was handed a reference, or that may leave an entry to evict. */
  void settle(Slot slot, long ticket) {
    if (slot instanceof Hold hold) {
      hold.close();
    } else if (!slot.free(ticket)) {
      Entry handed = null;
      synchronized (lock) {
        if (slot.free(ticket | Slot.HANDED)) {
          handed = slot.handed;
          slot.handed = null;
        }
      }
      if (handed != null) {
        releases.drop(handed);
      }
    }
    if (overLimit) {
      evictIfIdle((int) (ticket & Slot.ID));
    }
  }

  /** For a lease that is closed, or whose slot has a counted reference. */
  void checkAlive(Slot slot, boolean closed) {
    Entry entry = slot instanceof Hold hold ? hold.entry : handedTo(slot);
    if (closed || entry == null || entry.dead) {
      throw new IllegalStateException("the lease, its memory or its domain is closed");
    }
  }

  private @Nullable Entry handedTo(Slot slot) {
    synchronized (lock) {
      return slot.handed;
    }
  }

  /** A slot that protects an entry for the range. */
  Slot claim(long address, long length, Access access) {
    int id = index.guess(address);
    long stamp = hitTable.match(id, address, length, access.verbsFlags());
    Slot slot = HazardSlots.first(slots);
    return stamp != 0 && slot.claim(id) && confirm(slot, id, stamp, address, length)
        ? slot
        : search(address, length, access);
  }

  /** Completes a hit on a slot just claimed, or gives the slot back. */
  private boolean confirm(Slot slot, int id, long stamp, long address, long length) {
    if (!hitTable.unchanged(id, stamp)) {
      slot.giveBack(slot.ticket());
      return false;
    }
    slot.keys = hitTable.keys(id);
    slot.hits++;
    hitTable.markUsed(id);
    events.uncountedHit(address, length);
    return true;
  }

  /** The slower ways to a lease: a full lookup, a wait for another thread's miss, or a miss. */
  private Slot search(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    int flags = access.verbsFlags();
    Entry found = table.find(address, length, flags);
    if (found != null) {
      long stamp = hitTable.match(found.id, address, length, flags);
      Slot slot = stamp == 0 ? null : hazards.claim(found.id);
      if (slot != null && confirm(slot, found.id, stamp, address, length)) {
        return slot;
      }
    }
    Hold hit = null;
    if (found != null && found.retention != Retention.LEASED && found.retain()) {
      if (found.retired) {
        releases.drop(found);
      } else {
        hit = new Hold(found, false);
      }
    }
    while (hit == null) {
      Miss miss = null;
      synchronized (lock) {
        Entry entry = table.find(address, length, flags);
        if (entry != null) {
          hit = holdIndexed(entry, length);
        } else if (!awaitMissServing(address, length, flags)) {
          Span lasting =
              policy == CachePolicy.MANUAL ? EVERYWHERE : attachments.find(address, length, 0);
          miss = Miss.plan(address, address + length, flags, lasting, table);
          misses.add(miss);
        }
      }
      if (miss != null) {
        return load(miss, address, length, access);
      }
    }
    hitTable.markUsed(hit.entry.id);
    events.event(Kind.HIT, address, length);
    return hit;
  }

  private Hold holdIndexed(Entry entry, long length) {
    entry.retain();
    boolean vouches = entry.retention == Retention.LEASED && length == entry.length();
    entry.vouchers += vouches ? 1 : 0;
    return new Hold(entry, vouches);
  }

  private boolean awaitMissServing(long address, long length, int flags) {
    for (Miss other : misses) {
      // A listener may be running on behalf of that very miss.
      if (!other.spoiled && other.serves(address, length, flags) && !Callbacks.inside()) {
        Monitors.await(lock, () -> other.done);
        return true;
      }
    }
    return false;
  }

  private Hold load(Miss miss, long address, long length, Access access) {
    DeferredActions after = deferredActions();
    try {
      events.event(Kind.MISS, address, length);
      return domain.whileOpen(
          () -> insert(miss, miss.pin(pinner, address, length, access), length, after));
    } finally {
      synchronized (lock) {
        misses.remove(miss);
        miss.done = true;
        lock.notifyAll();
      }
      after.runQuietly();
    }
  }

  private Hold insert(Miss miss, PinnedRange pinned, long length, DeferredActions after) {
    synchronized (lock) {
      Entry entry = table.create(pinned, miss.retention);
      if (miss.spoiled) {
        entry.retired = true;
        return new Hold(entry, false);
      }
      for (Entry old : miss.absorbed) {
        if (!old.retired && entry.serves(old.start, old.length(), old.flags)) {
          after.retire(old, Kind.MERGE, null);
        }
      }
      table.publish(entry);
      Hold hold = holdIndexed(entry, length);
      after.report(entry, Kind.INSERT, null);
      for (Entry victim;
          table.overLimit() != null && (victim = table.victim(EVICTION_PATIENCE)) != null; ) {
        after.retire(victim, Kind.EVICT, table.overLimit());
      }
      noteLimits();
      return hold;
    }
  }

  private void noteLimits() {
    if (overLimit != (table.overLimit() != null)) {
      overLimit = table.overLimit() != null;
    }
  }

  private void evictIfIdle(int id) {
    change(
        after -> {
          Entry entry = table.withId(id);
          if (entry != null && table.overLimit() != null && table.isIdle(entry)) {
            after.retire(entry, Kind.EVICT, table.overLimit());
          }
        });
  }

  /** Returns what ends the attachment, and with it {@code lent}. */
  private Runnable attachment(long address, long length, @Nullable Entry lent) {
    Span attachment;
    synchronized (lock) {
      attachment = new Span(address, address + length, 0, lastAttachment++ % Integer.MAX_VALUE + 1);
      attachments.add(attachment);
    }
    AtomicBoolean ended = new AtomicBoolean();
    return () ->
        change(
            after -> {
              if (ended.compareAndSet(false, true)) {
                attachments.remove(attachment);
                forget(
                    attachment.start,
                    attachment.end,
                    Kind.INVALIDATE,
                    entry -> entry.retention != Retention.LENT || entry.equals(lent),
                    after);
                if (lent != null) {
                  table.bury(lent);
                }
              }
            });
  }

  private void change(Consumer<DeferredActions> underLock) {
    DeferredActions after = deferredActions();
    synchronized (lock) {
      underLock.accept(after);
      noteLimits();
    }
    after.run();
  }

  private DeferredActions deferredActions() {
    return new DeferredActions(table, releases, events);
  }

  /** Retires entries in a range, and keeps what is being registered there out of the index. */
  private void forget(
      long from, long to, Kind kind, Predicate<Entry> chosen, DeferredActions after) {
    after.retireOverlapping(from, to, kind, chosen);
    misses.forEach(miss -> miss.spoiled |= miss.overlaps(from, to));
  }

  /** A counted reference to an entry: a slot of its own, handed from the start. */
  private final class Hold extends Slot {
    private final Entry entry;
    private final boolean vouches;
    private final AtomicBoolean closed = new AtomicBoolean();

    private Hold(Entry entry, boolean vouches) {
      super(RegionCache.this, entry.id | HANDED);
      this.keys = entry.keys();
      this.entry = entry;
      this.vouches = vouches;
    }

    private void close() {
      if (!closed.compareAndSet(false, true)) {
        return;
      }
      if (vouches) {
        // The bytes that only this lease covered may be freed next, so the entry must not be found.
        change(
            after -> {
              if (--entry.vouchers == 0 && !entry.retired) {
                after.retire(entry, Kind.STALE, null);
              }
            });
      }
      releases.drop(entry);
    }
  }
}
