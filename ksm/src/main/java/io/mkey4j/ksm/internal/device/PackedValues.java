package io.mkey4j.ksm.internal.device;

import java.util.HashMap;
import java.util.Map;
import java.util.function.IntConsumer;

/**
 * A set of key values, at about a bit each where neighbouring indexes have the same tag. It needs
 * its owner's lock.
 */
final class PackedValues {
  private static final int TAGS = 256;
  private static final int INDEX_IN_WORD = (Long.SIZE - 1) << 8;

  // By a value without the low bits of its index, which choose the bit.
  private Map<Integer, Long> words = new HashMap<>();

  boolean isEmpty() {
    return words.isEmpty();
  }

  void add(int value) {
    words.merge(value & ~INDEX_IN_WORD, bitOf(value), (old, bit) -> old | bit);
  }

  /** Takes out every value with this index. */
  void take(int index, IntConsumer taken) {
    for (int tag = 0; tag < TAGS && !isEmpty(); tag++) {
      int value = index << 8 | tag;
      long word = words.getOrDefault(value & ~INDEX_IN_WORD, 0L);
      if ((word & bitOf(value)) != 0) {
        words.put(value & ~INDEX_IN_WORD, word & ~bitOf(value));
        taken.accept(value);
      }
    }
  }

  void clear() {
    // A map that is cleared keeps its table.
    words = new HashMap<>();
  }

  private static long bitOf(int value) {
    return 1L << ((value & INDEX_IN_WORD) >>> 8);
  }
}
