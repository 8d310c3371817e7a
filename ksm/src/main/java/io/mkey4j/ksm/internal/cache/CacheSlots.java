package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.KeySlots;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.hit.EntryRows;
import io.mkey4j.ksm.internal.hit.PageTags;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.ksm.internal.spi.DirectBuffers;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link KeySlots}. A hit is a lease's, with the caller's slot in place
 * of one from a ring, and the entry's row in place of its object. Whatever needs the cache's lock
 * takes a lease, and keeps that in the slot.
 */
final class CacheSlots implements KeySlots {
  private static final int MAX_DEPTH = 1 << 20;

  private final RegionCache cache;
  private final PageTags<EntryRef> pages;
  private final EntryRows rows;
  private final CacheEvents events;
  private final SendQueues queues;
  private final QueueSlots slots;
  private final Access access;
  private final int flags;
  private final long rightsBit;
  private final Reaper.Watch leakWatch;

  CacheSlots(
      RegionCache cache, SendQueues queues, int depth, Access access, @Nullable Throwable site) {
    if (depth < 1 || depth > MAX_DEPTH) {
      throw new IllegalArgumentException(
          "depth must be from 1 to %s, not %s".formatted(MAX_DEPTH, depth));
    }
    if (requireNonNull(access, "access").isRemote()) {
      throw new IllegalArgumentException(
          "slots have only local rights, not " + access + ": a peer's key needs a lease");
    }
    this.cache = cache;
    this.pages = cache.hits.pages;
    this.rows = cache.hits.rows;
    this.events = cache.entries.events;
    this.queues = queues;
    this.access = access;
    this.flags = access.verbsFlags();
    this.rightsBit = EntryRows.rightsBit(flags);
    QueueSlots opened = queues.open(depth);
    this.slots = opened;
    Node domain = cache.entries.owner;
    this.leakWatch = Reaper.watch(this, () -> dropped(opened, queues, domain, site));
  }

  @Override
  public int acquire(int slot, long address, long length) {
    long lkey = quickHit(slot, address, length);
    return lkey != EntryRows.MISS ? (int) lkey : lookUp(slot, address, length, null);
  }

  @Override
  public int acquire(int slot, ByteBuffer buffer) {
    long address = DirectBuffers.addressOf(buffer, access);
    int length = buffer.remaining();
    long lkey = quickHit(slot, address, length);
    if (lkey != EntryRows.MISS) {
      slots.kept[slot] = buffer;
      return (int) lkey;
    }
    return lookUp(slot, address, length, buffer);
  }

  @Override
  public void release(int slot) {
    slots.release(slot);
  }

  @Override
  public void close() {
    queues.markClosed(slots);
    leakWatch.cancel();
    Teardown teardown = new Teardown();
    for (int slot = 0; slot < slots.depth; slot++) {
      int each = slot;
      teardown.run(() -> slots.release(each));
    }
    queues.close(slots);
    teardown.finish();
  }

  /** The usual hit, in straight-line code. */
  private long quickHit(int slot, long address, long length) {
    QueueSlots own = slots;
    int tag = pages.tagAt(address, flags);
    if (tag == 0 || events.wanted() || !own.isInRange(slot) || !own.fill(slot, tag)) {
      return EntryRows.MISS;
    }
    long lkey = rows.lkey(tag, own.bitOf(slot), rightsBit, address, length);
    if (lkey == EntryRows.MISS) {
      own.release(slot);
    } else {
      own.countHit();
    }
    return lkey;
  }

  /** Every other hit that needs no lock. */
  private int lookUp(int slot, long address, long length, @Nullable ByteBuffer buffer) {
    EntryRef ref = cache.findFresh(address, length, flags);
    CacheEvents foreignEvents = null;
    SendQueues.Foreign[] foreign = queues.foreign;
    for (int i = 0; ref == null && i < foreign.length; i++) {
      RegionCache other = foreign[i].cache();
      ref = other.findBorrowed(address, length, flags);
      foreignEvents = other.entries.events;
    }
    if (ref == null || !slots.take(slot, ref.noteHit(slots.bit))) {
      return lease(slot, address, length, buffer);
    }
    try {
      if (foreignEvents != null) {
        foreignEvents.event(Kind.HIT, address, length);
      } else {
        slots.countHit();
        events.uncountedHit(address, length);
      }
    } catch (Throwable e) {
      Teardown.undo(e, () -> slots.release(slot));
      throw e;
    }
    slots.kept[slot] = buffer;
    return ref.lkey;
  }

  private int lease(int slot, long address, long length, @Nullable ByteBuffer buffer) {
    slots.fillFree(slot, QueueSlots.LEASE);
    try {
      checkOpen();
      Lease lease = null;
      for (SendQueues.Foreign other : queues.foreign) {
        lease = lease != null ? lease : other.acquireIfOurs(address, length, access);
      }
      lease = lease != null ? lease : cache.search(address, length, access, buffer, false);
      slots.kept[slot] = lease;
      // A close that has not seen the lease is seen here.
      VarHandle.fullFence();
      checkOpen();
      return lease.lkey();
    } catch (Throwable e) {
      Teardown.undo(e, () -> slots.release(slot));
      throw e;
    }
  }

  private void checkOpen() {
    if (slots.isClosed()) {
      throw new IllegalStateException("the slots are closed");
    }
  }

  // Held slots stay so, since a card may still be using their keys.
  private static void dropped(
      QueueSlots slots, SendQueues queues, Node domain, @Nullable Throwable site) {
    long held = IntStream.range(0, slots.depth).filter(slot -> slots.tagAt(slot) != 0).count();
    if (held == 0) {
      queues.close(slots);
    } else if (domain.isOpen()) {
      Leaks.report("a set of slots, %s of them held,".formatted(held), domain, site);
    }
  }
}
