package io.mkey4j.sim.internal;

/** A row of the key table. Fields that change are guarded by the table's monitor. */
abstract sealed class Key permits Region, ListKey, Alias, UmrKey {
  final SimPd pd;
  final int access;
  final long start;
  final long length;

  /** Index and tag, set when the table takes the key. */
  int value;

  /** Entries of live keys that name this one. */
  int parents;

  /** Requests in flight whose local key this is. */
  int requests;

  Key(SimPd pd, int access, long start, long length) {
    this.pd = pd;
    this.access = access;
    this.start = start;
    this.length = length;
  }

  final int index() {
    return value >>> 8;
  }

  /** The levels of indirection above memory. */
  abstract int depth();

  final boolean covers(long iova, long count) {
    return Long.compareUnsigned(iova, start) >= 0
        && Long.compareUnsigned(count, length) <= 0
        && Long.compareUnsigned(iova - start, length - count) <= 0;
  }
}
