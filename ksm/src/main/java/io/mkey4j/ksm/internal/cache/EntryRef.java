package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import java.lang.ref.Reference;
import java.util.Objects;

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
  final boolean lent;
  final Hold hold;
  private final LeaseRings rings;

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

  EntryRef(Hold hold, LeaseRings rings, int tag) {
    Entry entry = hold.entry;
    this.start = entry.start;
    this.end = entry.end;
    this.lkey = entry.pinned.lkey();

    this.tag = tag;
    this.watched = entry.retention == Retention.WATCHED;
    this.lent = entry.retention == Retention.LENT;
    this.hold = hold;
    this.rings = rings;
    this.disabled = tag == 0;
  }

  @Override
  public KeyContext context() {
    return hold.cache.context();
  }

  @Override
  public Resource owner() {
    return Objects.requireNonNullElse(hold.entry.owner, hold.cache.domain);
  }

  @Override
  public PinnedRange pinned() {
    return hold.entry.pinned;
  }

  @Override
  public int lkey() {
    return lkey;
  }

  // An entry is disabled before it dies.
  @Override
  public boolean isAlive() {
    return !disabled || !hold.entry.dead;
  }

  @Override
  public void leaseClosed() {
    if (hold.entry.retention == Retention.LEASED) {
      hold.cache.endVouching(hold);
    }
  }

  @Override
  public void giveBack(int ticket, long length) {
    if (ticket == NO_TICKET || rings.empty(ticket) < 0) {
      try {
        hold.cache.closeLease(hold);
      } finally {
        // Once this is unreachable, the leases that its hold still counts are reported as dropped.
        Reference.reachabilityFence(this);
      }
    }
  }

  /** Empties a ring's slot that no lease came of. */
  void abandon(int ticket) {
    int held = rings.empty(ticket);
    try {
      if (held < 0) {
        // The tag may have passed to another entry before the slot had it.
        hold.cache.closeLease(hold.cache.hits.holdOf(Slots.tagOf(held)));
      }
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  // A shared hold cannot tell whether it has been told already.
  @Override
  public void giveBackAgain() {
    if (tag == 0) {
      giveBack(NO_TICKET, 0);
    }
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
      hold.cache.hits.rows.admit(tag, bits);
    }
  }
}
