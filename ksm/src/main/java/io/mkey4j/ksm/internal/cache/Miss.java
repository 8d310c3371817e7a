package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.cache.RegisteredEntry.Retention;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A registration that one thread is making for the cache. The cache's lock guards it. */
final class Miss extends Span {
  // So that a small request cannot register a large neighbour again and again.
  private static final int MAX_GROWTH = 16;

  final Access access;
  final Retention retention;

  /** What was asked for, in whole pages where that is safe. */
  final Span needed;

  private final Access asked;

  /** Invalidated meanwhile: the result may serve its own lease and no other. */
  boolean spoiled;

  /** What its entry closes with: the owned memory that it lies in, or else the cache's owner. */
  List<Node> parents = List.of();

  private Miss(
      long start, long end, Access access, Retention retention, Span needed, Access asked) {
    super(start, end);
    this.access = access;
    this.retention = retention;
    this.needed = needed;
    this.asked = asked;
  }

  /**
   * Only what is needed. Memory whose lifetime is unknown is never merged: a part of the union
   * could be freed while the rest is still leased, or be pinned between its event and its loss.
   */
  static Miss exact(Span needed, Access access, Retention retention) {
    return new Miss(needed.start, needed.end, access, retention, needed, access);
  }

  /**
   * What is needed and the entries among {@code overlapping} that lie in {@code lasting}, which
   * stays mapped.
   */
  static Miss merging(
      Span needed, Access access, Span lasting, List<RegisteredEntry> overlapping, long maxBytes) {
    long from = needed.start;
    long to = needed.end;
    Access union = access;
    for (RegisteredEntry entry : overlapping) {
      if (lasting.contains(entry.start, entry.length())) {
        from = Math.min(from, entry.start);
        to = Math.max(to, entry.end);
        union = union.plus(entry.access());
      }
    }
    return to - from > maxBytes
            || (to - from - 1) / MAX_GROWTH >= Libc.pageBytes(needed.start, needed.length())
        ? exact(needed, access, Retention.CACHED)
        : new Miss(from, to, union, Retention.CACHED, needed, access);
  }

  /** Makes an entry for the merged range, or failing that for what is needed. */
  RegisteredEntry load(Entries cache, Pinner pinner, @Nullable Watcher watcher) {
    if (length() > needed.length() || !access.equals(asked)) {
      try {
        return entry(cache, pinner, pinner.pin(start, length(), access), retention, null);
      } catch (RdmaException | IllegalStateException mergedRangeRefused) {
        // Its other bytes may be read-only or gone, or the whole too large.
      }
    }
    return retention == Retention.WATCHED
        ? loadWatched(cache, pinner, requireNonNull(watcher))
        : entry(cache, pinner, pinner.pin(needed.start, needed.length(), asked), retention, null);
  }

  // The watch starts first, so that no page can go unseen once it is pinned.
  private RegisteredEntry loadWatched(Entries cache, Pinner pinner, Watcher watcher) {
    Watcher.Watch watch = watcher.watch(start, end);
    RegisteredEntry entry = null;
    try {
      entry = entry(cache, pinner, pinner.pin(start, length(), access), Retention.LEASED, watch);
      return entry;
    } finally {
      if (watch != null && (entry == null || entry.retention != Retention.WATCHED)) {
        watch.close();
      }
    }
  }

  private static RegisteredEntry entry(
      Entries cache,
      Pinner pinner,
      PinnedRange pinned,
      Retention unwatched,
      Watcher.@Nullable Watch watch) {
    try {
      Span span = new Span(pinned.address(), pinned.address() + pinned.length());
      if (watch == null || !watch.coversPinnedPages()) {
        return new RegisteredEntry(
            cache, pinner::context, span, pinned, unwatched, () -> pinner.release(pinned));
      }
      return new RegisteredEntry(
          cache,
          pinner::context,
          span,
          pinned,
          Retention.WATCHED,
          () -> {
            pinner.release(pinned);
            watch.close();
          });
    } catch (Throwable e) {
      Teardown.undo(e, () -> pinner.release(pinned));
      throw e;
    }
  }
}
