package io.mkey4j.ksm.internal.plan;

import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.command.KeyLayout.Entry;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntUnaryOperator;

/** The arithmetic of indirect keys. Pure. */
public final class KeyLayouts {
  private KeyLayouts() {}

  /**
   * The key over the whole of a range's regions. {@code chunking} is in the regions' own addresses.
   *
   * <p>It is a KSM window that starts at the chunk boundary before the range; the first chunk's own
   * bounds keep the padding unreachable. Where that would put the window below 0, or a spare entry
   * does not fit, it is a KLM list.
   *
   * @param alignment for an atomic key, what its addresses and length are multiples of; otherwise 1
   */
  public static KeyLayout join(
      Chunking chunking, long iova, int alignment, int maxEntries, IntUnaryOperator lkeyOfChunk) {
    int chunks = Math.toIntExact(chunking.count());
    List<Entry> entries = new ArrayList<>();
    if (!windowFits(chunking, iova) || entryCount(chunking, iova, alignment) > maxEntries) {
      for (int i = 0; i < chunks; i++) {
        long start = Ranges.roundDown(chunking.start(i), alignment);
        long end = Ranges.roundUp(chunking.start(i) + chunking.length(i), alignment);
        entries.add(new Entry(end - start, lkeyOfChunk.applyAsInt(i), start));
      }
      return list(iova - (chunking.address() & (alignment - 1)), entries);
    }
    long count = entryCount(chunking, iova, alignment);
    for (int i = 0; i < count; i++) {
      entries.add(
          new Entry(
              chunking.size(),
              lkeyOfChunk.applyAsInt(Math.min(i, chunks - 1)),
              chunking.base() + i * chunking.size()));
    }
    return new KeyLayout(
        iova - lead(chunking), windowLength(chunking, alignment), chunking.size(), entries);
  }

  /** The length of {@link #join}'s list. A shifted window may need a spare entry, never reached. */
  static long entryCount(Chunking chunking, long iova, int alignment) {
    if (!windowFits(chunking, iova)) {
      return chunking.count();
    }
    long shift = (iova - lead(chunking)) & (chunking.size() - 1);
    return (shift + windowLength(chunking, alignment) - 1) / chunking.size() + 1;
  }

  /** A KLM key that shows its entries one after the other from {@code start}. */
  public static KeyLayout list(long start, List<Entry> entries) {
    long length = 0;
    for (Entry entry : entries) {
      length += entry.bytes();
    }
    return new KeyLayout(start, length, 0, entries);
  }

  /** Adds KLM entries for a range of one key. */
  public static void addEntries(int lkey, long address, long length, List<Entry> entries) {
    for (long done = 0; done < length; done += KeyLayout.MAX_ENTRY_BYTES) {
      entries.add(
          new Entry(Math.min(length - done, KeyLayout.MAX_ENTRY_BYTES), lkey, address + done));
    }
  }

  private static long lead(Chunking chunking) {
    return chunking.address() - chunking.base();
  }

  private static boolean windowFits(Chunking chunking, long iova) {
    return Long.compareUnsigned(iova, lead(chunking)) >= 0;
  }

  private static long windowLength(Chunking chunking, int alignment) {
    return Ranges.roundUp(lead(chunking) + chunking.length(), alignment);
  }
}
