package io.mkey4j.ksm;

import java.util.function.Consumer;

/**
 * What every cache shows of itself. Its events also go to the logger {@code io.mkey4j.cache.NAME}.
 */
public interface ObservableCache {
  /** A snapshot of the counters. */
  CacheStats stats();

  /**
   * Tells {@code listener} of each event, on the thread that caused it and with no lock held. It
   * may use the cache, but not close a domain. What it throws is logged and ignored.
   */
  void addListener(Consumer<CacheEvent> listener);

  /** Undoes one {@link #addListener} of the same object. */
  void removeListener(Consumer<CacheEvent> listener);
}
