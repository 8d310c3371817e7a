package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.cache.RegisteredEntry.Retention;
import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import java.lang.ref.Reference;
import org.jspecify.annotations.Nullable;

/**
 * All that a lease needs of its entry, in one object. Hits that take no lock share one with a tag,
 * which they stamp into their {@link LeaseRings}. Any other lease has one to itself.
 */
final class EntryRef implements Backing {

  final long start;
  final long end;
  final int lkey;

  final int tag;
  final boolean watched;
  final boolean borrowed;
  final LeaseCount count;

  // Both are null unless it has a tag.
  private final @Nullable LockFreeHits hits;
  private final @Nullable LeaseRings rings;

  /**
   * One bit for each of the {@link Slots} that may hit without {@link #noteHit}: it has hit since
   * eviction last looked, and the entry is neither watched nor disabled. Its row has a copy.
   */
  private volatile long admitted;

  private volatile boolean used;
  private volatile boolean disabled;

  /** The bits of the {@link Slots} that may have the tag. */
  private volatile long users;

  /** One bit for each set of rights under which the {@link HitTable} has this. */
  int rights;

  EntryRef(LeaseCount count, @Nullable LockFreeHits hits, int tag) {
    RegisteredEntry entry = count.entry;
    this.start = entry.start;
    this.end = entry.end;
    this.lkey = entry.pinned.lkey();

    this.tag = tag;
    this.watched = entry.retention == Retention.WATCHED;
    this.borrowed = entry.retention == Retention.BORROWED;
    this.count = count;
    this.hits = hits;
    this.rings = hits == null ? null : hits.rings;
    this.disabled = tag == 0;
  }

  @Override
  public KeyContext context() {
    return count.entry.context.get();
  }

  @Override
  public Node owner() {
    return count.entry.node;
  }

  @Override
  public PinnedRange pinned() {
    return count.entry.pinned;
  }

  @Override
  public int lkey() {
    return lkey;
  }

  // An entry is disabled before it is released.
  @Override
  public boolean isAlive() {
    return !disabled || count.entry.node.isOpen();
  }

  @Override
  public void leaseClosed() {
    if (count.entry.retention == Retention.LEASED) {
      count.leaseClosed();
    }
  }

  @Override
  public void giveBack(int ticket, long length) {
    if (ticket == NO_TICKET || requireNonNull(rings).empty(ticket) < 0) {
      try {
        count.releaseLease();
      } finally {
        // Once this is unreachable, the leases that are still counted are reported as dropped.
        Reference.reachabilityFence(this);
      }
    }
  }

  /** Empties a ring's slot that no lease came of. That may end a registration. */
  void abandon(int ticket, boolean mayWait) {
    int held = requireNonNull(rings).empty(ticket);
    if (held < 0 && mayWait) {
      releaseCounted(held);
    } else if (held < 0) {
      context().janitor().execute(() -> releaseCounted(held));
    }
  }

  private void releaseCounted(int held) {
    try {
      // The tag may have passed to another entry before the slot had it.
      hits().queues.tags.ownerOf(Slots.tagOf(held)).releaseLease();
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  @Override
  public void retryRelease() {
    count.retryRelease();
  }

  LockFreeHits hits() {
    return requireNonNull(hits);
  }

  boolean contains(long address, long length) {
    return address >= start && length > 0 && length <= end - address;
  }

  boolean admits(long stripeBit) {
    return (admitted & stripeBit) != 0;
  }

  /** Comes before a stripe that is not admitted takes a slot. */
  EntryRef noteHit(long stripeBit) {
    // Writing each time would make threads fight over the cache line.
    if (!admits(stripeBit) && !(watched && used && (users & stripeBit) != 0)) {
      admit(stripeBit);
    }
    return this;
  }

  boolean isDisabled() {
    return disabled;
  }

  synchronized void disable() {
    setAdmitted(0);
    disabled = true;
  }

  long users() {
    return users;
  }

  /** Whether it was hit since the last call. */
  synchronized boolean takeUsed() {
    boolean was = used;
    used = false;
    setAdmitted(0);
    return was;
  }

  @SuppressWarnings("NonAtomicVolatileUpdate") // Writers hold the monitor.
  private synchronized void admit(long stripeBit) {
    users |= stripeBit;
    used = true;
    if (!watched) {
      setAdmitted(admitted | stripeBit);
    }
  }

  // The row of a disabled entry may be another's.
  private void setAdmitted(long bits) {
    if (!disabled) {
      admitted = bits;
      hits().rows.admit(tag, bits);
    }
  }
}
