package io.mkey4j.ksm.internal.hit;

import java.util.Arrays;
import java.util.BitSet;
import java.util.function.IntUnaryOperator;

/**
 * Guesses the tag of the entry at an address, in two loads and with no branch. It is direct-mapped,
 * so {@link EntryRows} must confirm each guess. Changes need the cache's lock.
 */
public final class PageTags {
  public static final int PAGE_SHIFT = 12;

  /** The table is replaced in windows of this size. */
  public static final int WINDOW_SHIFT = 21;

  /** Windows that lie so many apart share a place. */
  public static final int PLACES = 8192;

  private static final int PAGE_BITS = WINDOW_SHIFT - PAGE_SHIFT;
  private static final int PAGES = 1 << PAGE_BITS;
  private static final int PAGE_MASK = PAGES - 1;

  // For each place the index of its first cell, and below that the mask for its pages: 0 if one
  // cell stands for all of them.
  private final int[] directory = new int[PLACES];

  // First one for each place, and then runs of one for each page.
  private int[] cells = new int[1];
  private final BitSet runsInUse = new BitSet();

  public PageTags() {
    Arrays.setAll(directory, place -> place << PAGE_BITS);
  }

  /** 0 if there is no guess. */
  public int tagAt(long address, int flags) {
    // The compiler drops the bounds check of an index that is masked by the length.
    int first = directory[placeOf(address, flags) & (directory.length - 1)];
    int[] all = cells;
    return all[
        ((first >>> PAGE_BITS) + ((int) (address >>> PAGE_SHIFT) & first & PAGE_MASK))
            & (all.length - 1)];
  }

  /** Divides the window at an address evenly among {@code count} tags, a power of two. */
  public void set(long address, int flags, int count, IntUnaryOperator tagOfPart) {
    int place = placeOf(address, flags) & (PLACES - 1);
    int run =
        (directory[place] & PAGE_MASK) == 0
            ? -1
            : ((directory[place] >>> PAGE_BITS) - PLACES) / PAGES;
    if (count == 1) {
      makeRoom(PLACES);
      cells[place] = tagOfPart.applyAsInt(0);
      directory[place] = place << PAGE_BITS;
      if (run >= 0) {
        runsInUse.clear(run);
      }
      return;
    }
    run = run >= 0 ? run : runsInUse.nextClearBit(0);
    int first = PLACES + run * PAGES;
    makeRoom(first + PAGES);
    runsInUse.set(run);
    int step = PAGES / count;
    for (int part = 0; part < count; part++) {
      Arrays.fill(
          cells, first + part * step, first + (part + 1) * step, tagOfPart.applyAsInt(part));
    }
    directory[place] = first << PAGE_BITS | PAGE_MASK;
  }

  private void makeRoom(int count) {
    if (cells.length < count) {
      cells = Arrays.copyOf(cells, 2 * Integer.highestOneBit(count - 1));
    }
  }

  private static int placeOf(long address, int flags) {
    return (int) (address >>> WINDOW_SHIFT) + flags * (PLACES / 16);
  }
}
