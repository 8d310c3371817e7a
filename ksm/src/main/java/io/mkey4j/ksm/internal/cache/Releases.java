package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lifecycle.Monitors;

/**
 * Releases each entry's registration once, outside the cache's lock, and lets others wait for that.
 */
final class Releases {
  private final Object lock;
  private final EntryTable table;
  private final Pinner pinner;
  private long begun;
  private long ended;

  Releases(Object lock, EntryTable table, Pinner pinner) {
    this.lock = lock;
    this.table = table;
    this.pinner = pinner;
  }

  /** Drops a reference, and releases the entry if that was the last. */
  void drop(Entry entry) {
    if (entry.drop() && entry.retention != Entry.Retention.LENT) {
      release(entry);
    }
  }

  /** Releases a retired entry, whatever still refers to it. */
  void release(Entry entry) {
    synchronized (lock) {
      if (!table.bury(entry)) {
        return;
      }
      begun++;
    }
    try {
      pinner.release(entry.pinned);
    } finally {
      synchronized (lock) {
        ended++;
        lock.notifyAll();
      }
    }
  }

  /** Waits for one release to end, and says whether any was under way. */
  boolean awaitOne() {
    synchronized (lock) {
      long before = ended;
      Monitors.await(lock, () -> ended > before || ended == begun);
      return ended > before;
    }
  }

  void awaitAll() {
    synchronized (lock) {
      Monitors.await(lock, () -> ended == begun);
    }
  }
}
