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
  final Hold hold;

  /** One bit for each stripe that has hit this since eviction last looked. */
  private volatile long recent;

  /** Takes no more hits. */
  volatile boolean disabled;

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
    this.hold = hold;
  }

  boolean contains(long address, long length) {
    return address >= start && length > 0 && length <= end - address;
  }

  // Writing each time would make threads fight over the cache line.
  void noteHit(int stripe) {
    if ((recent >> stripe & 1) == 0) {
      noteFirstHit(1L << stripe);
    }
  }

  long stripes() {
    return stripes;
  }

  /** Whether it was hit since the last call. */
  synchronized boolean takeUsed() {
    boolean used = recent != 0;
    recent = 0;
    return used;
  }

  @SuppressWarnings("NonAtomicVolatileUpdate") // Writers hold the monitor.
  private synchronized void noteFirstHit(long stripe) {
    stripes |= stripe;
    recent |= stripe;
  }
}
