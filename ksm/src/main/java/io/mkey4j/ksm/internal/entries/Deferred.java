package io.mkey4j.ksm.internal.entries;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.lifecycle.Node;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * What is decided under a cache's monitor but done after it: releases, then events. Open it outside
 * the monitor. Closing it throws no refusal, since the janitor repeats those.
 */
public final class Deferred implements AutoCloseable {
  private final List<Node> closed = new ArrayList<>(0);
  private final List<Runnable> events = new ArrayList<>(0);

  /** Takes a node that has closed. */
  public void release(Node node) {
    closed.add(node);
  }

  public void report(Entries cache, Kind kind, long key, long size, @Nullable Cause cause) {
    try {
      events.add(() -> cache.events.event(kind, key, size, cause));
    } catch (OutOfMemoryError e) {
      // The change goes on, and only its event is lost.
    }
  }

  /** Takes a step that needs other caches' monitors. */
  void then(Runnable step) {
    events.add(step);
  }

  /** Hands the releases to a caller that will wait for them. */
  void forgetReleases() {
    closed.clear();
  }

  @Override
  public void close() {
    for (int i = 0; i < closed.size(); i++) {
      closed.get(i).startClose();
    }
    for (int i = 0; i < events.size(); i++) {
      try {
        events.get(i).run();
      } catch (RuntimeException | OutOfMemoryError e) {
        // The caller may have a lease to return, and must not lose it.
        LoggerFactory.getLogger(KeyDomain.class)
            .warn("a cache could not report an event, or evict", e);
      }
    }
  }
}
