package io.mkey4j.ksm.internal.cache;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;

/**
 * All that a lease needs of its entry, in one object.
 *
 * <p>A striped one is shared by the hits that take no lock. They count themselves in a cell of
 * their thread's stripe, whose high half is a count and whose low half is this object's tag. A
 * lease may close on another stripe than it opened on: only the sum of the cells means anything.
 * Draining takes the tag out of each cell, after which neither a hit nor a close can change it, and
 * the sum is exact. Any other lease has an unstriped one to itself.
 */
final class EntryRef {
  private static final VarHandle CELL = MethodHandles.arrayElementVarHandle(long[].class);
  private static final long ONE = 1L << Integer.SIZE;
  private static final long[] NO_CELLS = {};

  final long start;
  final long end;
  final int lkey;
  final int rkey;
  final boolean watched;
  final Hold hold;
  final long[] cells;
  final int column;
  private final int tag;
  private final int stripeMask;

  /** Hit since eviction last looked. A lost update only makes eviction less exact. */
  boolean used;

  /** One bit for each of the {@link HitTable}'s roots that has this. */
  int rights;

  private volatile boolean drained;

  /** For one lease, which {@code hold} counts. */
  EntryRef(Hold hold) {
    this(hold, NO_CELLS, 0, 0);
    drained = true;
  }

  /** For hits that count themselves in a column of {@code cells}. {@code tag} is not 0. */
  EntryRef(Hold hold, long[] cells, int column, int tag) {
    Entry entry = hold.entry;
    this.start = entry.start;
    this.end = entry.end;
    this.lkey = entry.pinned.lkey();
    this.rkey = entry.pinned.rkey();
    this.watched = entry.retention == Retention.WATCHED;
    this.hold = hold;
    this.cells = cells;
    this.column = column;
    this.tag = tag;
    this.stripeMask = cells.length / Stripes.ROW - 1;
    for (int at = column; at < cells.length; at += Stripes.ROW) {
      CELL.setRelease(cells, at, Integer.toUnsignedLong(tag));
    }
  }

  boolean contains(long address, long length) {
    return address >= start && length > 0 && length <= end - address;
  }

  /** Counts a hit, unless this has been drained. */
  boolean tryOpen() {
    // Writing each time would make threads fight over the cache line.
    if (!used) {
      used = true;
    }
    return add(ONE);
  }

  /** Ends one lease. */
  void close() {
    if (!add(-ONE)) {
      hold.close();
    }
    // Once this is unreachable, the leases that its hold still counts are reported as dropped.
    Reference.reachabilityFence(this);
  }

  boolean isAlive() {
    return !drained || !hold.entry.dead;
  }

  /** A guess at whether a lease is open. */
  boolean looksLeased() {
    int sum = 0;
    for (int at = column; at < cells.length; at += Stripes.ROW) {
      sum += (int) ((long) CELL.getOpaque(cells, at) >> Integer.SIZE);
    }
    return sum != 0;
  }

  /** Stops the counting, and returns the open leases. It needs the cache's lock. */
  int drain() {
    drained = true;
    int sum = 0;
    for (int at = column; at < cells.length; at += Stripes.ROW) {
      sum += (int) ((long) CELL.getAndSet(cells, at, 0L) >> Integer.SIZE);
    }
    return sum;
  }

  private boolean add(long delta) {
    int at = (Stripes.current() & stripeMask) * Stripes.ROW + column;
    while (!drained) {
      long cell = (long) CELL.getOpaque(cells, at);
      if ((int) cell != tag) {
        return false;
      }
      if (CELL.compareAndSet(cells, at, cell, cell + delta)) {
        return true;
      }
    }
    return false;
  }
}
