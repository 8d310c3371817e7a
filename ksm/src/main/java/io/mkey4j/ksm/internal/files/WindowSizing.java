package io.mkey4j.ksm.internal.files;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;

/**
 * Decides how much of one file to register for a block. The cache's lock guards it.
 *
 * <p>Each byte that is served earns the right to register a few, and each window spends that. A
 * miss takes the whole file once that is paid for, or reads ahead if blocks come in order, and
 * otherwise takes the block's pages alone. So a file that is read whole is soon covered, and
 * scattered blocks never register more than a fixed multiple of their bytes.
 */
final class WindowSizing {
  static final int FACTOR = 16;

  /** A file up to this size costs about as much to register as one page of it. */
  static final long SMALL_FILE = 1 << 20;

  private static final int SEGMENTS_IN_LIMIT = 4;
  private static final long MAX_SEGMENT = 1L << 30;

  private long size;
  private boolean grows;
  private long allowance;
  private long lastEnd = -1;
  private boolean inOrder;

  /** With {@code prepaid}, the first window may be the whole file. */
  WindowSizing(long size, boolean prepaid) {
    this.size = size;
    this.allowance = prepaid ? size : 0;
  }

  void growTo(long newSize) {
    grows |= newSize > size;
    size = newSize;
  }

  void serve(long offset, long length) {
    allowance = Math.min(allowance + FACTOR * length, 2 * size);
    inOrder = lastEnd >= 0 && offset >= lastEnd && offset - lastEnd < Libc.pageSize();
    lastEnd = offset + length;
  }

  boolean isInOrder() {
    return inOrder;
  }

  /**
   * The window for the block that was served last. It is paid for even if it then fails, so that
   * one which is too large is not tried again for the next block.
   *
   * @param limit the most that the cache can hold
   */
  Span choose(long offset, long length, long limit) {
    Span pages = pages(offset, length);
    long step =
        Math.max(
            Libc.pageSize(), Long.highestOneBit(Math.min(limit / SEGMENTS_IN_LIMIT, MAX_SEGMENT)));
    // Taken whole, a log would be registered again for each few bytes at its tail.
    Span whole =
        grows
            ? new Span(pages.start, around(offset, length, step).end)
            : size <= limit ? new Span(0, size) : around(offset, length, step);
    Span chosen = pages;
    if (whole.length() <= Math.min(allowance, limit)) {
      chosen = whole;
    } else if (inOrder && allowance > pages.length()) {
      long end =
          Math.min(
              whole.end,
              Ranges.roundDown(pages.start + Math.min(allowance, limit), Libc.pageSize()));
      chosen = new Span(pages.start, Math.max(pages.end, end));
    }
    allowance = Math.max(0, allowance - chosen.length());
    return chosen;
  }

  /** What the caller registers while more is read ahead: a little, if the blocks come in order. */
  Span forCaller(long offset, long length, long limit) {
    Span pages = pages(offset, length);
    long ahead = Math.min(Math.min(SMALL_FILE, limit), FACTOR * length);
    return inOrder && ahead > length ? around(offset, ahead, Libc.pageSize()) : pages;
  }

  /** The least window for a block. */
  Span pages(long offset, long length) {
    return around(offset, length, Libc.pageSize());
  }

  private Span around(long offset, long length, long step) {
    // What is appended next lands in the last page, which is pinned whole anyway.
    long end = grows ? Ranges.roundUp(size, Libc.pageSize()) : size;
    return new Span(
        Ranges.roundDown(offset, step), Math.min(end, Ranges.roundUp(offset + length, step)));
  }
}
