package io.mkey4j.ksm.internal.hit;

import java.util.BitSet;

/**
 * Numbers a domain's enabled entries from 1, as low as it can, so that a tag can index an array.
 */
public final class Tags {
  private final BitSet taken = new BitSet();
  private int lowestFree = 1;

  public synchronized int take() {
    int tag = taken.nextClearBit(lowestFree);
    taken.set(tag);
    lowestFree = tag + 1;
    return tag;
  }

  /** Comes once no slot that has been counted holds the tag. */
  public synchronized void free(int tag) {
    taken.clear(tag);
    lowestFree = Math.min(lowestFree, tag);
  }
}
