package io.mkey4j.ksm.internal.hit;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Guesses the entry at an address, or its tag, in two loads and with no branch. It is
 * direct-mapped, so each guess must be confirmed. Changes need the cache's lock.
 */
public final class PageTags<E> {
  public static final int PAGE_SHIFT = 12;

  /** The table is replaced in windows of this size. */
  public static final int WINDOW_SHIFT = 21;

  /** Windows that lie so many apart share a place. */
  public static final int PLACES = 8192;

  private static final int WINDOW_MASK = (1 << WINDOW_SHIFT) - 1;
  private static final int SHIFT_BITS = 5;
  private static final int SHIFT_MASK = (1 << SHIFT_BITS) - 1;

  // For each place the index of its first cell, and below that the log of the bytes that a cell
  // stands for. A window has no more cells than it needs, so that they stay in the processor's
  // cache.
  private final int[] directory = new int[PLACES];
  private final ToIntFunction<E> tagOf;

  // The cells. The first stays empty, for the windows that have nothing.
  private int[] tags = new int[1];
  private @Nullable Object[] entries = new Object[1];
  private int end = 1;

  // By that log: the runs of cells that no window has now.
  private final List<Deque<Integer>> freeRuns =
      Stream.<Deque<Integer>>generate(ArrayDeque::new).limit(WINDOW_SHIFT + 1).toList();

  public PageTags(ToIntFunction<E> tagOf) {
    this.tagOf = tagOf;
    Arrays.fill(directory, WINDOW_SHIFT);
  }

  /** 0 if there is no guess. */
  public int tagAt(long address, int flags) {
    int[] all = tags;
    return all[cellAt(address, flags) & (all.length - 1)];
  }

  @SuppressWarnings("unchecked")
  public @Nullable E entryAt(long address, int flags) {
    @Nullable Object[] all = entries;
    return (E) all[cellAt(address, flags) & (all.length - 1)];
  }

  /** Divides the window at an address evenly among {@code count} parts, a power of two. */
  public void set(long address, int flags, int count, IntFunction<@Nullable E> entryOfPart) {
    int place = placeOf(address, flags) & (PLACES - 1);
    int shift = WINDOW_SHIFT - Integer.numberOfTrailingZeros(count);
    int oldFirst = directory[place] >>> SHIFT_BITS;
    int oldShift = directory[place] & SHIFT_MASK;
    int first = oldFirst != 0 && oldShift == shift ? oldFirst : newRun(shift, count);
    for (int part = 0; part < count; part++) {
      E entry = entryOfPart.apply(part);
      entries[first + part] = entry;
      tags[first + part] = entry == null ? 0 : tagOf.applyAsInt(entry);
    }
    directory[place] = first << SHIFT_BITS | shift;
    if (oldFirst != 0 && oldFirst != first) {
      Arrays.fill(entries, oldFirst, oldFirst + (1 << (WINDOW_SHIFT - oldShift)), null);
      freeRuns.get(oldShift).push(oldFirst);
    }
  }

  // The compiler drops the bounds check of an index that is masked by the length, and a shift uses
  // only the low bits of its count.
  private int cellAt(long address, int flags) {
    int window = directory[placeOf(address, flags) & (directory.length - 1)];
    return (window >>> SHIFT_BITS) + (((int) address & WINDOW_MASK) >>> window);
  }

  private int newRun(int shift, int count) {
    Integer free = freeRuns.get(shift).poll();
    if (free != null) {
      return free;
    }
    if (tags.length < end + count) {
      int size = 2 * Integer.highestOneBit(end + count - 1);
      entries = Arrays.copyOf(entries, size);
      tags = Arrays.copyOf(tags, size);
    }
    end += count;
    return end - count;
  }

  private static int placeOf(long address, int flags) {
    return (int) (address >>> WINDOW_SHIFT) + flags * (PLACES / 16);
  }
}
