package io.mkey4j.ksm;

import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * What every cache shows of itself. Its events also go to the logger {@code io.mkey4j.cache.NAME}.
 */
public interface ObservableCache {
  /** A snapshot of the counters. */
  CacheStats stats();

  /**
   * Tells {@code listener} of each event, in order and one at a time, on a thread of the domain. It
   * may use or close anything, and delays nothing else. While it is 65,536 events behind, it misses
   * new ones. What it throws is logged and ignored.
   */
  void addListener(Consumer<CacheEvent> listener);

  /** Undoes one {@link #addListener} of the same object. It is still told of earlier events. */
  void removeListener(Consumer<CacheEvent> listener);

  /**
   * Completes once each listener has been told of the events so far. A listener must not wait for
   * it.
   */
  CompletableFuture<Void> whenDelivered();
}
