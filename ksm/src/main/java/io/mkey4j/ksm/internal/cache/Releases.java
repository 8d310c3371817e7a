package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Releases each retired entry once, outside the cache's lock, and lets others wait for that. */
final class Releases {
  private final Object lock;
  private final Pinner pinner;
  private final SpanTree<Entry> leased = new SpanTree<>();
  private final SpanTree<Entry> underWay = new SpanTree<>();
  private final Set<Entry> unfinished = new HashSet<>();
  private final SpanTree<Entry> refused = new SpanTree<>();
  private long ended;

  Releases(Object lock, Pinner pinner) {
    this.lock = lock;
    this.pinner = pinner;
  }

  /**
   * Takes an entry that no lookup finds. This, {@link #waiting} and {@link #begin} need the lock.
   */
  void add(Entry retired) {
    leased.add(retired);
  }

  /** The entries that wait for their last lease. */
  List<Entry> waiting() {
    return leased.all();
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
    if (entry.retention == Retention.LENT) {
      return false;
    }
    underWay.add(entry);
    unfinished.add(entry);
    return true;
  }

  /** The entries in a range whose release failed. The caller is to {@link #finish} them again. */
  List<Entry> retry(long from, long to) {
    List<Entry> again = refused.overlapping(from, to);
    for (Entry entry : again) {
      refused.remove(entry);
      underWay.add(entry);
      unfinished.add(entry);
    }
    return again;
  }

  void finish(Entry entry) {
    boolean released = false;
    try {
      pinner.release(entry.pinned);
      released = true;
      if (entry.watch != null) {
        entry.watch.close();
      }
    } finally {
      synchronized (lock) {
        underWay.remove(entry);
        unfinished.remove(entry);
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

  /** Waits for the releases in a range that other threads have begun. */
  void await(long from, long to) {
    synchronized (lock) {
      for (Entry entry : underWay.overlapping(from, to)) {
        Monitors.await(lock, () -> !unfinished.contains(entry));
      }
    }
  }
}
