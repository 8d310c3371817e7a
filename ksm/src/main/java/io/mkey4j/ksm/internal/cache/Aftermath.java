package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.internal.observe.Tracer;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** What is decided under a cache's lock but done after it: releases, and events. */
final class Aftermath {
  private final Shelf shelf;
  private final Releases releases;
  private final Tracer tracer;
  private final List<Runnable> steps = new ArrayList<>();

  Aftermath(Shelf shelf, Releases releases, Tracer tracer) {
    this.shelf = shelf;
    this.releases = releases;
    this.tracer = tracer;
  }

  void report(Entry entry, Kind kind, @Nullable Cause cause) {
    steps.add(() -> tracer.event(kind, entry.start, entry.length(), cause));
  }

  /** Takes the entry out of the index now. */
  void retire(Entry entry, Kind kind, @Nullable Cause cause) {
    shelf.retire(entry);
    steps.add(() -> releases.drop(entry));
    report(entry, kind, cause);
  }

  void retireOverlapping(long from, long to, Kind kind, Predicate<Entry> chosen) {
    shelf.overlapping(from, to).stream().filter(chosen).forEach(entry -> retire(entry, kind, null));
  }

  void run() {
    Teardown.all(steps.toArray(Runnable[]::new));
  }

  /** For a caller whose own request succeeded, and who must get its result. */
  void runQuietly() {
    try {
      run();
    } catch (RuntimeException e) {
      tracer.warn("an evicted entry could not be released", e);
    }
  }
}
