package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A registration that one thread is making for the cache. The cache's lock guards it. */
final class Miss extends Span {
  final Access access;
  final Retention retention;

  /** The entries that it takes the place of. */
  final List<Entry> absorbed;

  /** Invalidated meanwhile: the result may serve its own lease and no other. */
  boolean spoiled;

  boolean done;

  private Miss(long start, long end, Access access, Retention retention, List<Entry> absorbed) {
    super(start, end);
    this.access = access;
    this.retention = retention;
    this.absorbed = absorbed;
  }

  /**
   * Exactly the range. Memory whose lifetime is unknown is never merged: a part of the union could
   * be freed while the rest is still leased, or be pinned between its event and its loss.
   */
  static Miss exact(long start, long end, Access access, Retention retention) {
    return new Miss(start, end, access, retention, List.of());
  }

  /** The range and the entries that overlap it, within {@code lasting}, which stays mapped. */
  static Miss merging(long start, long end, Access access, Span lasting, EntryTable table) {
    List<Entry> absorbed = new ArrayList<>();
    long from = start;
    long to = end;
    Access union = access;
    for (Entry entry :
        table.index.overlapping(
            start,
            end,
            (retention, rights) ->
                retention == Retention.KEPT && Entry.sameRemoteRights(rights, access))) {
      if (lasting.contains(entry.start, entry.length())) {
        absorbed.add(entry);
        from = Math.min(from, entry.start);
        to = Math.max(to, entry.end);
        union = union.plus(entry.access());
      }
    }
    return to - from > table.maxBytes()
        ? exact(start, end, access, Retention.KEPT)
        : new Miss(from, to, union, Retention.KEPT, absorbed);
  }

  /** Makes an entry for the merged range, or failing that for the one that was asked for. */
  Entry load(Pinner pinner, @Nullable Watcher watcher, long address, long length, Access asked) {
    if (!absorbed.isEmpty()) {
      try {
        return entry(pinner, pinner.pin(start, length(), access), retention, null);
      } catch (RdmaException | IllegalStateException mergedRangeRefused) {
        // Its other bytes may be read-only or gone, or the whole too large.
      }
    }
    return retention == Retention.WATCHED
        ? loadWatched(pinner, requireNonNull(watcher))
        : entry(pinner, pinner.pin(address, length, asked), retention, null);
  }

  // The watch starts first, so that no page can go unseen once it is pinned.
  private Entry loadWatched(Pinner pinner, Watcher watcher) {
    Watcher.Watch watch = watcher.watch(start, end);
    Entry entry = null;
    try {
      entry =
          entry(
              pinner,
              pinner.pin(start, length(), access),
              watch == null ? Retention.LEASED : Retention.WATCHED,
              watch);
      return entry;
    } finally {
      if (watch != null && (entry == null || entry.watch == null)) {
        watch.close();
      }
    }
  }

  private static Entry entry(
      Pinner pinner, PinnedRange pinned, Retention retention, Watcher.@Nullable Watch watch) {
    try {
      return watch == null || watch.coversPinnedPages()
          ? new Entry(pinned, retention, watch)
          : new Entry(pinned, Retention.LEASED, null);
    } catch (Throwable e) {
      Teardown.undo(e, () -> pinner.release(pinned));
      throw e;
    }
  }
}
