package io.mkey4j.ksm.internal.hit;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;

/**
 * What a hit that makes no lease must know of each of a cache's entries, side by side under its
 * tag. Objects would lie all over the heap, and a hit would spend half of its time waiting for
 * them.
 *
 * <p>Tags are reused, so a row means nothing until one of the {@link Slots} holds its tag. The
 * monitor guards changes.
 */
public final class EntryRows {
  /** What {@link #lkey} gives for a row that does not serve. */
  public static final long MISS = -1;

  private static final VarHandle WORDS = MethodHandles.arrayElementVarHandle(long[].class);
  private static final int ADMITTED = 0;
  private static final int START = 1;
  private static final int END = 2;
  private static final int RIGHTS_AND_LKEY = 3;
  private static final int WIDTH = 4;

  private long[] words = new long[WIDTH];

  /** Stands for a set of {@code IBV_ACCESS} flags in a row. */
  public static long rightsBit(int flags) {
    return 1L << (Integer.SIZE + flags);
  }

  /** The unsigned lkey, if the row admits these slots and serves the range. Fill a slot first. */
  public long lkey(int tag, long slotsBit, long rightsBit, long address, long length) {
    long[] rows = words;
    int row = tag * WIDTH;
    if (row < 0
        || row >= rows.length
        || ((long) WORDS.getVolatile(rows, row + ADMITTED) & slotsBit) == 0) {
      return MISS;
    }
    long last = rows[row + RIGHTS_AND_LKEY];
    return address >= rows[row + START]
            && length > 0
            && length <= rows[row + END] - address
            && (last & rightsBit) != 0
        ? last & 0xffffffffL
        : MISS;
  }

  /** Describes a new entry, which admits nobody yet. */
  public synchronized void put(int tag, long start, long end, int lkey) {
    int row = tag * WIDTH;
    long[] old = words;
    if (row >= old.length) {
      words = Arrays.copyOf(old, 2 * Integer.highestOneBit(row));
      // A hit that still has the old rows would not see an entry being disabled.
      for (int each = 0; each < old.length; each += WIDTH) {
        WORDS.setVolatile(old, each + ADMITTED, 0L);
      }
    }
    words[row + START] = start;
    words[row + END] = end;
    words[row + RIGHTS_AND_LKEY] = Integer.toUnsignedLong(lkey);
  }

  public synchronized void addRights(int tag, int flags) {
    words[tag * WIDTH + RIGHTS_AND_LKEY] |= rightsBit(flags);
  }

  /** Sets the bits of the {@link Slots} that may hit with no further step. */
  public synchronized void admit(int tag, long slotsBits) {
    WORDS.setVolatile(words, tag * WIDTH + ADMITTED, slotsBits);
  }
}
