package io.mkey4j.ksm.internal.cache;

/**
 * All that a lease needs of its entry, in one object. Hits that take no lock share one with a tag,
 * which they stamp into their {@link LeaseRings}. Any other lease has one to itself.
 */
final class EntryRef {

  final long start;
  final long end;
  final int lkey;
  final int rkey;
  final int tag;
  final boolean watched;
  final boolean lent;
  final Hold hold;

  /**
   * One bit for each stripe that may hit without {@link #noteHit}: it has hit since eviction last
   * looked, and the entry is neither watched nor disabled.
   */
  private volatile long admitted;

  private volatile boolean used;
  private volatile boolean disabled;

  /** One bit for each stripe whose rings may have the tag. */
  private volatile long stripes;

  /** One bit for each set of rights under which the {@link HitTable} has this. */
  int rights;

  EntryRef(Hold hold, int tag) {
    Entry entry = hold.entry;
    this.start = entry.start;
    this.end = entry.end;
    this.lkey = entry.pinned.lkey();
    this.rkey = entry.pinned.rkey();
    this.tag = tag;
    this.watched = entry.retention == Retention.WATCHED;
    this.lent = entry.retention == Retention.LENT;
    this.hold = hold;
  }

  boolean contains(long address, long length) {
    return address >= start && length > 0 && length <= end - address;
  }

  boolean admits(long stripeBit) {
    return (admitted & stripeBit) != 0;
  }

  /** Comes before a stripe that is not admitted takes a slot. */
  void noteHit(long stripeBit) {
    // Writing each time would make threads fight over the cache line.
    if (!admits(stripeBit) && !(watched && used && (stripes & stripeBit) != 0)) {
      admit(stripeBit);
    }
  }

  boolean isDisabled() {
    return disabled;
  }

  synchronized void disable() {
    disabled = true;
    admitted = 0;
  }

  long stripes() {
    return stripes;
  }

  /** Whether it was hit since the last call. */
  synchronized boolean takeUsed() {
    boolean was = used;
    used = false;
    admitted = 0;
    return was;
  }

  @SuppressWarnings("NonAtomicVolatileUpdate") // Writers hold the monitor.
  private synchronized void admit(long stripeBit) {
    stripes |= stripeBit;
    used = true;
    if (!watched && !disabled) {
      admitted |= stripeBit;
    }
  }
}
