package io.mkey4j.ksm.internal.cache;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.stream.IntStream;

/**
 * Cells in which threads count without sharing a cache line. A block has a row for each stripe, and
 * a column for each entry. Threads map to stripes by their ids, so none leaves anything behind.
 */
final class Stripes {
  private static final VarHandle CELL = MethodHandles.arrayElementVarHandle(long[].class);
  private static final int COLUMNS = 64;

  // Two cache lines, which the processor may fetch together, lie between rows and after the header.
  private static final int GAP = 16;
  static final int ROW = GAP + COLUMNS;

  private record Column(long[] block, int index) {}

  private final int count;
  private final long[] hits;
  private Deque<Column> free = new ArrayDeque<>();
  private int taken;
  private int lastTag;

  /** {@code count} is a power of two. */
  Stripes(int count) {
    this.count = count;
    this.hits = new long[(count + 1) * GAP];
  }

  static int current() {
    return (int) Thread.currentThread().getId();
  }

  void countHit() {
    CELL.getAndAdd(hits, ((current() & (count - 1)) + 1) * GAP, 1L);
  }

  long hits() {
    return IntStream.rangeClosed(1, count)
        .mapToLong(row -> (long) CELL.getVolatile(hits, row * GAP))
        .sum();
  }

  /** Gives the hold's entry a column. This and {@link #giveBack} need the cache's lock. */
  EntryRef take(Hold hold) {
    if (free.isEmpty()) {
      long[] block = new long[count * ROW];
      IntStream.range(GAP, ROW).forEach(index -> free.add(new Column(block, index)));
    }
    Column column = free.removeFirst();
    taken++;
    lastTag = lastTag % Integer.MAX_VALUE + 1;
    return new EntryRef(hold, column.block(), column.index(), lastTag);
  }

  void giveBack(EntryRef drained) {
    free.addFirst(new Column(drained.cells, drained.column));
    if (--taken == 0 && free.size() > COLUMNS) {
      free = new ArrayDeque<>();
    }
  }
}
