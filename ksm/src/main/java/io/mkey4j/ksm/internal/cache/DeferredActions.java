package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** What is decided under a cache's lock but done after it: releases, and events. */
final class DeferredActions {
  private final EntryTable table;
  private final Releases releases;
  private final CacheEvents events;
  private final List<Runnable> steps = new ArrayList<>();

  DeferredActions(EntryTable table, Releases releases, CacheEvents events) {
    this.table = table;
    this.releases = releases;
    this.events = events;
  }

  void report(Entry entry, Kind kind, @Nullable Cause cause) {
    steps.add(() -> events.event(kind, entry.start, entry.length(), cause));
  }

  /** Takes the entry out of the index now. */
  void retire(Entry entry, Kind kind, @Nullable Cause cause) {
    table.retire(entry);
    steps.add(() -> releases.drop(entry));
    report(entry, kind, cause);
  }

  void retireOverlapping(long from, long to, Kind kind, Predicate<Entry> chosen) {
    table.overlapping(from, to).stream().filter(chosen).forEach(entry -> retire(entry, kind, null));
  }

  void run() {
    Teardown.all(steps.toArray(Runnable[]::new));
  }

  /** For a caller whose own request succeeded, and who must get its result. */
  void runQuietly() {
    try {
      run();
    } catch (RuntimeException e) {
      events.warn("an evicted entry could not be released", e);
    }
  }
}
