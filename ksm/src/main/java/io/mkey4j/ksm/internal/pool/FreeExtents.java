package io.mkey4j.ksm.internal.pool;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The free bytes of a pool. Neighbours are joined at once. It needs the pool's lock.
 *
 * <p>The oldest arena with room serves. Small buffers fit between those that live long, so they
 * keep going to the same arenas, and the newer ones stay whole for large buffers or become empty.
 * Best fit would leave a few long-lived small buffers in every arena.
 */
final class FreeExtents {
  private static final Comparator<Extent> BY_SIZE =
      Comparator.<Extent>comparingLong(extent -> extent.size)
          .thenComparingLong(extent -> extent.address);
  private static final Comparator<Extent> BY_AGE =
      Comparator.<Extent>comparingLong(extent -> extent.arena.age).thenComparing(BY_SIZE);

  // The gaps of arenas that are in use: all by size, and those of each power of two by age.
  private final NavigableSet<Extent> gaps = new TreeSet<>(BY_SIZE);
  private final List<NavigableSet<Extent>> gapsByAge =
      Stream.<NavigableSet<Extent>>generate(() -> new TreeSet<>(BY_AGE)).limit(Long.SIZE).toList();
  private final NavigableSet<Extent> emptyArenas = new TreeSet<>(BY_SIZE);
  private long lastAge;

  /** With {@code anywhere}, a gap in the arena of a far larger buffer serves too. */
  @Nullable Extent take(long size, int alignment, boolean anywhere) {
    Extent fit = oldestGap(size);
    if (fit != null && lead(fit, alignment) + size > fit.size) {
      fit = oldestGap(size + alignment - SizeClasses.ALIGNMENT);
    }
    if (fit == null || (!anywhere && isFarLarger(fit.arena, size))) {
      // An arena starts at every alignment.
      fit = bestFit(emptyArenas, size);
      if (fit == null || (!anywhere && isFarLarger(fit.arena, size))) {
        return null;
      }
    }
    long lead = lead(fit, alignment);
    Extent cut = lead > 0 ? new Extent(fit.arena, fit.address + lead, size) : fit;
    Extent rest =
        fit.size > lead + size
            ? new Extent(fit.arena, cut.address + size, fit.size - lead - size)
            : null;
    unlist(fit);
    if (fit.isWholeArena()) {
      fit.arena.age = ++lastAge;
    }
    cut.size = size;
    if (rest != null) {
      link(rest, fit.after);
      link(fit, rest);
      list(rest);
    }
    if (lead > 0) {
      fit.size = lead;
      link(cut, fit.after);
      link(fit, cut);
      list(fit);
    }
    return cut;
  }

  private @Nullable Extent oldestGap(long size) {
    Extent fit = bestFit(gaps, size);
    for (int log = log(size) + 1; fit != null && log <= log(gaps.last().size); log++) {
      NavigableSet<Extent> larger = gapsByAge.get(log);
      fit = !larger.isEmpty() && larger.first().arena.age < fit.arena.age ? larger.first() : fit;
    }
    return fit;
  }

  private static long lead(Extent extent, int alignment) {
    return -extent.address & (alignment - 1);
  }

  void giveBack(Extent extent) {
    Extent joined = extent;
    if (extent.after != null && extent.after.free) {
      absorb(extent, unlist(extent.after));
    }
    if (extent.before != null && extent.before.free) {
      joined = unlist(extent.before);
      absorb(joined, extent);
    }
    list(joined);
  }

  /**
   * The empty arenas that are smaller than {@code size}, but for the largest up to each power of
   * two. Those serve a buffer that grows again, and together have less than three times the size.
   */
  List<Extent> emptyArenasBelow(long size) {
    Set<Integer> kept = new HashSet<>();
    List<Extent> needless = new ArrayList<>();
    for (Extent extent : emptyArenas.descendingSet()) {
      if (extent.size < size && !extent.arena.forAnySize && !kept.add(log(extent.size - 1))) {
        needless.add(extent);
      }
    }
    return needless;
  }

  /** Empty arenas that have so many bytes, as far as there are any, and few more. */
  List<Extent> emptyArenasFor(long bytes) {
    NavigableSet<Extent> left = new TreeSet<>(emptyArenas);
    List<Extent> chosen = new ArrayList<>();
    for (long missing = bytes; missing > 0 && !left.isEmpty(); ) {
      Extent next = Objects.requireNonNullElse(bestFit(left, missing), left.last());
      left.remove(next);
      chosen.add(next);
      missing -= next.size;
    }
    return chosen;
  }

  void removeEmptyArena(Extent whole) {
    unlist(whole);
  }

  long largest() {
    return Stream.of(gaps, emptyArenas)
        .mapToLong(extents -> extents.isEmpty() ? 0 : extents.last().size)
        .max()
        .orElseThrow();
  }

  // A small buffer must not hold the arena of a large one.
  private static boolean isFarLarger(Arena arena, long size) {
    return !arena.forAnySize && arena.memory.length() > Math.max(Arenas.STANDARD_SIZE, 2 * size);
  }

  private static @Nullable Extent bestFit(NavigableSet<Extent> extents, long size) {
    return extents.isEmpty() ? null : extents.ceiling(new Extent(extents.first().arena, 0, size));
  }

  private static int log(long size) {
    return Long.SIZE - 1 - Long.numberOfLeadingZeros(size);
  }

  private static void absorb(Extent first, Extent second) {
    first.size += second.size;
    link(first, second.after);
  }

  private static void link(Extent first, @Nullable Extent second) {
    first.after = second;
    if (second != null) {
      second.before = first;
    }
  }

  private void list(Extent extent) {
    extent.free = true;
    if (extent.isWholeArena()) {
      emptyArenas.add(extent);
    } else {
      gaps.add(extent);
      gapsByAge.get(log(extent.size)).add(extent);
    }
  }

  private Extent unlist(Extent extent) {
    extent.free = false;
    if (extent.isWholeArena()) {
      emptyArenas.remove(extent);
    } else {
      gaps.remove(extent);
      gapsByAge.get(log(extent.size)).remove(extent);
    }
    return extent;
  }
}
