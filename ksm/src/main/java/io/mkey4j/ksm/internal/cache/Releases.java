package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;

/** Releases each retired entry once, outside the cache's lock, and lets others wait for that. */
final class Releases {
  private final Object lock;
  private final Set<Entry> leased = new LinkedHashSet<>();
  private final Set<Entry> underWay = new LinkedHashSet<>();
  private final Set<Entry> refused = new LinkedHashSet<>();
  private long ended;

  Releases(Object lock) {
    this.lock = lock;
  }

  /** Takes an entry that no lookup finds. This and the next three need the lock. */
  void add(Entry retired) {
    leased.add(retired);
  }

  /** The entries that wait for their last lease. */
  List<Entry> waiting() {
    return List.copyOf(leased);
  }

  /**
   * Says whether the caller is to {@link #finish} the release. The key of owned memory needs none.
   */
  boolean begin(Entry entry) {
    if (entry.dead) {
      return false;
    }
    entry.dead = true;
    leased.remove(entry);
    return entry.retention != Retention.LENT && underWay.add(entry);
  }

  /** Entries whose release failed. The caller is to {@link #finish} them again. */
  List<Entry> retry(Predicate<Entry> chosen) {
    List<Entry> again = among(refused, chosen);
    again.forEach(refused::remove);
    underWay.addAll(again);
    return again;
  }

  void finish(Entry entry) {
    boolean released = false;
    try {
      entry.release.run();
      released = true;
    } finally {
      synchronized (lock) {
        underWay.remove(entry);
        if (!released) {
          refused.add(entry);
        }
        ended++;
        lock.notifyAll();
      }
    }
  }

  /** Waits for one release to end, and says whether any was under way. */
  boolean awaitOne() {
    synchronized (lock) {
      long before = ended;
      Monitors.await(lock, () -> ended > before || underWay.isEmpty());
      return ended > before;
    }
  }

  /** Waits for releases that other threads have begun. */
  void await(Predicate<Entry> chosen) {
    synchronized (lock) {
      for (Entry entry : among(underWay, chosen)) {
        Monitors.await(lock, () -> !underWay.contains(entry));
      }
    }
  }

  private static List<Entry> among(Set<Entry> entries, Predicate<Entry> chosen) {
    return entries.isEmpty() ? List.of() : entries.stream().filter(chosen).toList();
  }
}
