package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.pin.PinnedRange;
import java.util.concurrent.atomic.AtomicIntegerFieldUpdater;
import org.jspecify.annotations.Nullable;

/** A cached registration. The cache's lock guards what is not final or volatile. */
final class Entry extends Span {
  /** What the cache may do with an entry that nobody leases. */
  enum Retention {
    /** Keep it until it is evicted. */
    KEPT,
    /** Nothing: its memory is known to exist only while a lease on all of it is open. */
    LEASED,
    /** Keep it, but never release it: it is the key of owned memory. */
    LENT
  }

  private static final AtomicIntegerFieldUpdater<Entry> REFERENCES =
      AtomicIntegerFieldUpdater.newUpdater(Entry.class, "references");

  final Retention retention;
  final PinnedRange pinned;

  /** Out of the index: it takes no new lease. */
  volatile boolean retired;

  /** Its key is gone. */
  volatile boolean dead;

  /** Open leases on the whole of a {@code LEASED} entry. */
  int vouchers;

  @Nullable Entry older;
  @Nullable Entry newer;

  // One for the index, and one for each lease that is not in a hazard slot.
  private volatile int references = 1;

  Entry(int id, PinnedRange pinned, Retention retention) {
    super(pinned.address(), pinned.address() + pinned.length(), pinned.access().verbsFlags(), id);

    this.retention = retention;
    this.pinned = pinned;
  }

  /** The rkey above the lkey. */
  long keys() {
    return (long) pinned.rkey() << Integer.SIZE | Integer.toUnsignedLong(pinned.lkey());
  }

  /** Takes a reference, unless the last one is already gone. */
  boolean retain() {
    return REFERENCES.getAndUpdate(this, count -> count == 0 ? 0 : count + 1) != 0;
  }

  /** Drops a reference, and says whether it was the last. */
  boolean drop() {
    return REFERENCES.decrementAndGet(this) == 0;
  }

  boolean onlyIndexed() {
    return references == 1;
  }
}
