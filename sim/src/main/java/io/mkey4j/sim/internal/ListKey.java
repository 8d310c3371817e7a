package io.mkey4j.sim.internal;

import java.util.List;
import org.jspecify.annotations.Nullable;

/** A KSM or KLM key: a window over a list of other keys. */
final class ListKey extends Key {
  /**
   * One entry of the list.
   *
   * @param offset where it begins in the window
   * @param child the key that {@code lkey} named at creation
   */
  record Entry(long offset, long size, int lkey, long address, Key child) {}

  final List<Entry> entries;
  private final int depth;

  /** The access key that an importer must know, once exported. */
  byte @Nullable [] secret;

  ListKey(SimPd pd, int access, long start, long length, List<Entry> entries) {
    super(pd, access, start, length);
    this.entries = entries;
    this.depth = 1 + entries.stream().mapToInt(entry -> entry.child().depth()).max().orElse(0);
  }

  @Override
  int depth() {
    return depth;
  }

  /** The entry that holds an offset of the window. */
  Entry entryAt(long offset) {
    int low = 0;
    int high = entries.size() - 1;
    while (low < high) {
      int middle = (low + high + 1) >>> 1;
      if (entries.get(middle).offset() <= offset) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return entries.get(low);
  }
}
