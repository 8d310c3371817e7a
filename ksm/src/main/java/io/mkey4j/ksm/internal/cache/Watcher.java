package io.mkey4j.ksm.internal.cache;

import org.jspecify.annotations.Nullable;

/** Tells a cache when the kernel takes pages away. The cache calls it with no lock held. */
public interface Watcher {
  /** The watch on one range. */
  interface Watch {
    /** Once the pages are pinned: whether every way in which they can go is reported. */
    boolean coversPinnedPages();

    /** Call it once. */
    void close();
  }

  /** Whether the cache has heard of every change before this call. If not, it must not hit. */
  boolean settle();

  /** Watches a range that is about to be pinned; null if it cannot be watched. */
  @Nullable Watch watch(long start, long end);

  /** Whether no more ranges may be watched until one goes. */
  boolean isFull();
}
