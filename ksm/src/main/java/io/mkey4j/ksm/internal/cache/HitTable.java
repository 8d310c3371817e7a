package io.mkey4j.ksm.internal.cache;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;

/**
 * What a hit needs of each entry, by id, in one dense array. The entries themselves lie scattered
 * over the heap, where a large cache pays a memory access or two for each.
 *
 * <p>A row whose id a slot holds, and which is then seen to be published, does not change until the
 * slot is freed. Writers need the cache's lock.
 */
final class HitTable {
  private static final VarHandle WORD = MethodHandles.arrayElementVarHandle(long[].class);
  private static final int WIDTH = 4;
  private static final int START = 0;
  private static final int END = 1;
  private static final int KEYS = 2;
  // 0 unless published: then a serial number, above one bit for each set of rights that it serves.
  private static final int STAMP = 3;
  private static final int RIGHTS = 16;

  private long serial;
  private volatile long[] words = new long[16 * WIDTH];

  // Hit since eviction last looked. A lost update only makes eviction less exact.
  private boolean[] used = new boolean[16];

  /**
   * The row's stamp if it is published, and holds the range and the rights; else 0. Takes any id.
   */
  long match(int id, long address, long length, int flags) {
    long[] hitTable = words;
    int row = id * WIDTH;
    if (row + STAMP >= hitTable.length) {
      return 0;
    }
    long stamp = (long) WORD.getAcquire(hitTable, row + STAMP);
    return ((stamp >> flags) & 1) != 0
            && address >= hitTable[row + START]
            && length > 0
            && length <= hitTable[row + END] - address
        ? stamp
        : 0;
  }

  boolean unchanged(int id, long stamp) {
    return (long) WORD.getVolatile(words, id * WIDTH + STAMP) == stamp;
  }

  long keys(int id) {
    return words[id * WIDTH + KEYS];
  }

  void markUsed(int id) {
    boolean[] marks = used;
    // Writing each time would make threads fight over the cache line.
    if (id < marks.length && !marks[id]) {
      marks[id] = true;
    }
  }

  /** Clears the mark, and says whether it was set. */
  boolean takeUsed(int id) {
    boolean was = used[id];
    used[id] = false;
    return was;
  }

  /** Makes room for a new entry. */
  void reserve(int id) {
    long[] hitTable = words;
    if (id >= used.length) {
      used = Arrays.copyOf(used, id + id / 2);
      words = Arrays.copyOf(hitTable, used.length * WIDTH);
    }
    used[id] = false;
  }

  void publish(Entry entry) {
    long[] hitTable = words;
    int row = entry.id * WIDTH;
    hitTable[row + START] = entry.start;
    hitTable[row + END] = entry.end;
    hitTable[row + KEYS] = entry.keys();
    long stamp = ++serial << RIGHTS;
    for (int flags = 0; flags < RIGHTS; flags++) {
      stamp |= entry.serves(entry.start, 1, flags) ? 1L << flags : 0;
    }
    WORD.setVolatile(hitTable, row + STAMP, stamp);
  }

  void unpublish(int id) {
    WORD.setVolatile(words, id * WIDTH + STAMP, 0L);
  }
}
