package io.mkey4j.verbs.internal.util;

import org.jspecify.annotations.Nullable;

/** A range of addresses, which is in at most one {@link SpanTree} at a time. */
public class Span {
  public final long start;
  public final long end;

  // The tree's own.
  long serial;
  @Nullable Span left;
  @Nullable Span right;
  Span farthest = this;

  public Span(long start, long end) {
    this.start = start;
    this.end = end;
  }

  public final long length() {
    return end - start;
  }

  public final boolean overlaps(long from, long to) {
    return start < to && from < end;
  }

  /** Whether this holds the range. It holds no empty or overflowing one. */
  public final boolean contains(long address, long length) {
    return address >= start && length > 0 && length <= end - address;
  }
}
