package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import java.nio.ByteBuffer;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The leases on one {@link EntryRef}, as references, which together are one reference on its entry.
 * It does not refer to that object, and reports them if that is collected. The cache's monitor
 * guards it.
 */
final class LeaseCount extends Node {
  final RegisteredEntry entry;
  private final @Nullable Throwable site;

  // Made beforehand, so that closing a lease needs no memory.
  private final Deferred afterLast = new Deferred();

  /** Whether it is an open lease on the whole of a {@code LEASED} entry. */
  private boolean whole;

  // Others may find the entry for as long as this is open, so even a dropped lease keeps its
  // buffer.
  @SuppressWarnings("unused")
  private volatile @Nullable ByteBuffer buffer;

  private volatile Reaper.@Nullable Watch leakWatch;

  /** Gives up the tag of the slots that this counts, once none has it. */
  Runnable freeTag = () -> {};

  LeaseCount(
      RegisteredEntry entry, boolean whole, @Nullable ByteBuffer buffer, @Nullable Throwable site) {
    this.entry = entry;
    this.whole = whole;
    this.buffer = buffer;
    this.site = site;
  }

  /**
   * Counts the leases that {@code found} finds. They all refer to {@code ref}, as nothing else
   * does.
   */
  void open(EntryRef ref, IntSupplier found) {
    int leases = found.getAsInt();
    if (leases == 0) {
      freeTag.run();
      return;
    }
    retain(leases);
    closeWhenUnreferenced();
    entry.node.retain(1);
    entry.wholeLeases += whole ? 1 : 0;
    try {
      // An entry that is closing has yet to take the monitor, so it will still see this child.
      if (entry.node.isOpen() && tryDependOn(entry.node)) {
        leakWatch = Reaper.watch(ref, this::dropped);
      }
    } catch (OutOfMemoryError noWatch) {
      // The leases are counted, and only the report of a leak is lost.
    }
  }

  /** Ends one lease. If that closes the entry, it waits for the release, and throws a refusal. */
  void releaseLease() {
    boolean last = false;
    boolean closed;
    try {
      synchronized (entry.cache) {
        last = release();
        if (!last) {
          return;
        }
        freeTag.run();
        endWhole(afterLast);
        closed = entry.cache.release(entry, afterLast);
      }
    } finally {
      if (last) {
        startClose();
        afterLast.close();
      }
    }
    if (closed) {
      entry.node.close();
    }
    buffer = null;
    Leaks.forget(this);
  }

  /** Repeats the release of an entry whose last lease this was. */
  void retryRelease() {
    if (entry.node.refCount() == 0 && !entry.node.isOpen()) {
      entry.node.close();
    }
  }

  /** Notes that the lease is closed, although a request may still use the entry. */
  void leaseClosed() {
    try (Deferred after = new Deferred()) {
      synchronized (entry.cache) {
        endWhole(after);
      }
    }
  }

  @Override
  public boolean isVisible() {
    return false;
  }

  @Override
  protected void deallocate() {
    Reaper.Watch watch = leakWatch;
    if (watch != null) {
      watch.cancel();
    }
    if (refCount() > 0) {
      // The leases end with their entry, whose key has yet to go.
      entry.node.whenDeallocated(
          () -> {
            buffer = null;
            Leaks.forget(this);
          });
    }
  }

  @Override
  public String toString() {
    return (refCount() == 1 ? "a lease" : "each of " + refCount() + " leases") + " on " + entry;
  }

  // The bytes that only this lease covered may be freed next, so the entry must not be found.
  private void endWhole(Deferred after) {
    if (whole && --entry.wholeLeases == 0) {
      entry.cache.retire(entry, Kind.STALE, null, after);
    }
    whole = false;
  }

  // The leases stay open, since a card may still be using the key. So does their buffer.
  private void dropped() {
    if (tryEnter()) {
      try {
        Leaks.keep(this);
        Leaks.report(this, entry.cache.owner, site);
      } finally {
        exit();
      }
    }
  }
}
