package io.mkey4j.ksm.internal.cache;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;

/** A range with rights, as {@link SpanIndex} holds it. */
class Span {
  final long start;
  final long end;
  final int flags;

  /** Tells apart equal ranges. Unique among an index's spans, and never 0. */
  final int id;

  Span(long start, long end, int flags, int id) {
    this.start = start;
    this.end = end;
    this.flags = flags;
    this.id = id;
  }

  static int remote(int flags) {
    return flags & ~VerbsAbi.ACCESS_LOCAL_WRITE;
  }

  final long length() {
    return end - start;
  }

  final boolean overlaps(long from, long to) {
    return start < to && from < end;
  }

  /**
   * Whether this holds the range and the rights; where remote rights are asked, exactly those. It
   * serves no empty or overflowing range.
   */
  final boolean serves(long address, long length, int asked) {
    return address >= start
        && length > 0
        && length <= end - address
        && (asked & ~flags) == 0
        && (remote(asked) == 0 || remote(asked) == remote(flags));
  }
}
