package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What is decided under a cache's lock but done after it. Releases come before events, because a
 * listener may wait for them.
 */
public final class DeferredActions {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private final EntryTable table;
  private final Releases releases;
  private final CacheEvents events;
  private final List<Entry> toRelease = new ArrayList<>();
  private final List<Runnable> toReport = new ArrayList<>();

  DeferredActions(EntryTable table, Releases releases, CacheEvents events) {
    this.table = table;
    this.releases = releases;
    this.events = events;
  }

  /** Runs the actions of several caches, for a caller that did not ask for them. */
  public static void runQuietly(List<DeferredActions> all) {
    for (DeferredActions each : all) {
      each.releaseQuietly();
    }
    for (DeferredActions each : all) {
      each.reportQuietly();
    }
  }

  public void runQuietly() {
    releaseQuietly();
    reportQuietly();
  }

  private void releaseQuietly() {
    try {
      release();
    } catch (Throwable e) {
      events.warn("an evicted entry could not be released", e);
    }
  }

  private void reportQuietly() {
    try {
      toReport.forEach(Runnable::run);
    } catch (Throwable e) {
      events.warn("an event could not be reported", e);
    }
  }

  void report(Entry entry, Kind kind, @Nullable Cause cause) {
    toReport.add(() -> events.event(kind, entry.start, entry.length(), cause));
  }

  void warn(String message) {
    toReport.add(() -> LOG.warn("{}", message));
  }

  /** Takes the entry out of the index now, and releases it if it is idle. */
  public void retire(Entry entry, Kind kind, @Nullable Cause cause) {
    retireSilently(entry);
    report(entry, kind, cause);
  }

  void retireSilently(Entry entry) {
    table.retire(entry);
    releases.add(entry);
    if (entry.holds == 0) {
      release(entry);
    }
  }

  /** Releases a retired entry, leased or not. */
  void release(Entry entry) {
    if (releases.begin(entry)) {
      toRelease.add(entry);
    }
  }

  void retryRefused(Predicate<Entry> chosen) {
    toRelease.addAll(releases.retry(chosen));
  }

  // It allocates nothing first: other threads may be waiting for these.
  private void release() {
    Throwable first = null;
    for (int i = 0; i < toRelease.size(); i++) {
      try {
        releases.finish(toRelease.get(i));
      } catch (Throwable e) {
        if (first == null) {
          first = e;
        } else {
          Teardown.suppress(first, e);
        }
      }
    }
    if (first != null) {
      throw Teardown.rethrow(first);
    }
  }

  void evictWhileOverLimit() {
    for (Entry victim;
        table.overLimit() != null && (victim = table.victim(Shortage.KEYS)) != null; ) {
      retire(victim, Kind.EVICT, table.overLimit());
    }
  }

  void run() {
    try {
      release();
    } finally {
      toReport.forEach(Runnable::run);
    }
  }
}
