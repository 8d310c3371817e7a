package io.mkey4j.ksm.internal.cache;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Spans that may overlap, found by any address within them.
 *
 * <p>A span's level is the least even power of two that is at least its length, so it touches at
 * most two cells of that size, and is hashed under each. A lookup probes one cell for each level in
 * use. {@link #find} takes no lock: beside a writer it may miss a span or return one just removed.
 * All else needs the owner's lock.
 */
final class SpanIndex<S extends Span> {
  private static final int MIN_CAPACITY = 64;
  private static final int MAX_LEVEL = 62;
  private static final Span REMOVED = new Span(0, 0, 0, 0);
  private static final Comparator<Span> ORDER =
      Comparator.<Span>comparingInt(span -> level(span.length()))
          .thenComparingLong(span -> span.start)
          .thenComparingInt(span -> span.id);

  private final NavigableSet<Span> ordered = new TreeSet<>(ORDER);
  private final int[] spansAtLevel = new int[Long.SIZE];
  private volatile @Nullable Span[] table = new Span[MIN_CAPACITY];
  private int[] ids = new int[MIN_CAPACITY];
  private volatile long levels;
  private int usedSlots;

  /** The id of the span that {@link #find} looks at first. It may be any id, or 0. */
  int guess(long address) {
    int[] hints = ids;
    int mask = hints.length - 1;
    return hints[home(address, Long.numberOfTrailingZeros(levels), mask) & mask];
  }

  @SuppressWarnings("unchecked") // Only add puts in a span that can serve.
  @Nullable S find(long address, long length, int flags) {
    @Nullable Span[] slots = table;
    int mask = slots.length - 1;
    for (long rest = levels; rest != 0; rest &= rest - 1) {
      Span span;
      for (int i = home(address, Long.numberOfTrailingZeros(rest), mask);
          (span = slots[i & mask]) != null;
          i++) {
        if (span.serves(address, length, flags)) {
          return (S) span;
        }
      }
    }
    return null;
  }

  @SuppressWarnings("unchecked") // Only add puts spans in.
  List<S> overlapping(long from, long to) {
    List<S> found = new ArrayList<>();
    for (long rest = levels; rest != 0; rest &= rest - 1) {
      long size = Long.lowestOneBit(rest);
      for (Span span :
          ordered.subSet(new Span(from - size, from, 0, 0), new Span(to, to + size, 0, 0))) {
        if (span.overlaps(from, to)) {
          found.add((S) span);
        }
      }
    }
    return found;
  }

  @SuppressWarnings("NonAtomicVolatileUpdate") // Writers hold the owner's lock.
  void add(S span) {
    // Mostly empty, so that probes are short and always end.
    if (usedSlots > table.length / 3) {
      rebuild();
    }
    ordered.add(span);
    hash(span, table);
    int level = level(span.length());
    spansAtLevel[level]++;
    levels |= 1L << level;
  }

  @SuppressWarnings("NonAtomicVolatileUpdate") // Writers hold the owner's lock.
  void remove(S span) {
    ordered.remove(span);
    int level = level(span.length());
    unhash(span, span.start, level);
    unhash(span, span.end - 1, level);
    if (--spansAtLevel[level] == 0) {
      levels &= ~(1L << level);
    }
  }

  private void rebuild() {
    int live = (int) Stream.of(table).filter(span -> span != null && !REMOVED.equals(span)).count();
    @Nullable Span[] fresh = new Span[Math.max(MIN_CAPACITY, Integer.highestOneBit(live) * 8)];
    ids = new int[fresh.length];
    usedSlots = 0;
    for (Span span : ordered) {
      hash(span, fresh);
    }
    table = fresh;
  }

  private void hash(Span span, @Nullable Span[] slots) {
    int level = level(span.length());
    put(span, span.start, level, slots);
    if (span.start >>> level != (span.end - 1) >>> level) {
      put(span, span.end - 1, level, slots);
    }
  }

  private void put(Span span, long address, int level, @Nullable Span[] slots) {
    int mask = slots.length - 1;
    int i = home(address, level, mask);
    while (slots[i] != null && !REMOVED.equals(slots[i])) {
      i = (i + 1) & mask;
    }
    if (slots[i] == null) {
      usedSlots++;
    }
    slots[i] = span;
    ids[i] = span.id;
  }

  private void unhash(Span span, long address, int level) {
    @Nullable Span[] slots = table;
    int mask = slots.length - 1;
    for (int i = home(address, level, mask); slots[i] != null; i = (i + 1) & mask) {
      if (span.equals(slots[i])) {
        slots[i] = REMOVED;
      }
    }
  }

  private static int level(long length) {
    return Math.min((Long.SIZE + 1 - Long.numberOfLeadingZeros(length - 1)) & ~1, MAX_LEVEL);
  }

  private static int home(long address, int level, int mask) {
    return (int)
        (((address >>> level) * 0x9e37_79b9_7f4a_7c15L) >>> Long.numberOfLeadingZeros(mask));
  }
}
