package io.mkey4j.ksm.internal.pin;

import org.jspecify.annotations.Nullable;

/** Tells a cache when the kernel takes pages away. The cache calls it with no lock held. */
public interface Watcher {
  /** What a watch can add, by splitting a mapping in three. */
  int MAPPINGS = 2;

  /** The watch on one range. */
  interface Watch {
    /** Once the pages are pinned: whether every way in which they can go is reported. */
    boolean coversPinnedPages();

    /** Call it once. */
    void close();
  }

  /** Whether the cache has heard of every change before this call. If not, it must not hit. */
  boolean settle();

  /** The same without waiting or releasing anything, so it is false while there is news. */
  boolean isSettled();

  /**
   * Watches a range that is about to be pinned; null if it cannot be watched. Idle entries of any
   * cache give way to it.
   */
  @Nullable Watch watch(long start, long end);
}
