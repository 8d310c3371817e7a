package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lifecycle.Monitors;

/**
 * Releases each entry's registration once, outside the cache's lock, and lets others wait for that.
 */
final class Releases {
  private final Object lock;
  private final Shelf shelf;
  private final Pinner pinner;
  private long begun;
  private long ended;

  Releases(Object lock, Shelf shelf, Pinner pinner) {
    this.lock = lock;
    this.shelf = shelf;
    this.pinner = pinner;
  }

  /** Drops a reference, and releases the entry if that was the last. */
  void drop(Entry entry) {
    if (entry.drop() && entry.tenure != Entry.Tenure.LENT) {
      release(entry);
    }
  }

  /** Releases a retired entry, whatever still refers to it. */
  void release(Entry entry) {
    synchronized (lock) {
      if (!shelf.bury(entry)) {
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
