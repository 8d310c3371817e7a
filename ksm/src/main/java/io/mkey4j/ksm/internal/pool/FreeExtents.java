package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.OwnedMemory;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.NavigableSet;
import java.util.Set;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/**
 * The free bytes of a pool: best fit, and neighbours are joined at once. It needs the pool's lock.
 */
final class FreeExtents {
  private final NavigableSet<Extent> bySize =
      new TreeSet<>(
          Comparator.<Extent>comparingLong(extent -> extent.size)
              .thenComparingLong(extent -> extent.address));
  private final Set<Extent> emptyArenas = new LinkedHashSet<>();

  @Nullable Extent take(long size) {
    if (bySize.isEmpty()) {
      return null;
    }
    Extent fit = bySize.ceiling(new Extent(bySize.first().arena, 0, size));
    if (fit == null) {
      return null;
    }
    Extent rest =
        fit.size > size ? new Extent(fit.arena, fit.address + size, fit.size - size) : null;
    unlist(fit);
    if (rest != null) {
      fit.size = size;
      link(rest, fit.after);
      link(fit, rest);
      list(rest);
    }
    return fit;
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

  /** Takes out the arenas that are all free. */
  List<OwnedMemory> takeEmptyArenas() {
    return List.copyOf(emptyArenas).stream().map(extent -> unlist(extent).arena.memory).toList();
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
    bySize.add(extent);
    if (extent.isWholeArena()) {
      emptyArenas.add(extent);
    }
  }

  private Extent unlist(Extent extent) {
    extent.free = false;
    bySize.remove(extent);
    if (extent.isWholeArena()) {
      emptyArenas.remove(extent);
    }
    return extent;
  }
}
