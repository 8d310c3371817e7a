package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A registration that one thread is making for the cache. The cache's lock guards it. */
final class Miss extends Span {
  final Retention retention;

  /** The entries that it takes the place of. */
  final List<Entry> absorbed;

  /** Invalidated meanwhile: the result may serve its own lease and no other. */
  boolean spoiled;

  boolean done;

  private Miss(long start, long end, int flags, Retention retention, List<Entry> absorbed) {
    super(start, end, flags, 0);
    this.retention = retention;
    this.absorbed = absorbed;
  }

  /**
   * Decides what to register.
   *
   * @param lasting the range around it that is known to stay mapped, if any. Without one nothing is
   *     merged, because a part of the union could be freed while the rest is still leased
   */
  static Miss plan(long start, long end, int flags, @Nullable Span lasting, EntryTable table) {
    if (lasting == null) {
      return new Miss(start, end, flags, Retention.LEASED, List.of());
    }
    List<Entry> absorbed = new ArrayList<>();
    long from = start;
    long to = end;
    int union = flags;
    for (Entry entry : table.overlapping(start, end)) {
      if (entry.retention == Retention.KEPT
          && remote(entry.flags) == remote(flags)
          && lasting.serves(entry.start, entry.length(), 0)) {
        absorbed.add(entry);
        from = Math.min(from, entry.start);
        to = Math.max(to, entry.end);
        union |= entry.flags;
      }
    }
    return to - from > table.maxBytes()
        ? new Miss(start, end, flags, Retention.KEPT, List.of())
        : new Miss(from, to, union, Retention.KEPT, absorbed);
  }

  /** Registers the merged range, or failing that the one that was asked for. */
  PinnedRange pin(Pinner pinner, long address, long length, Access access) {
    if (!absorbed.isEmpty()) {
      try {
        return pinner.pin(start, length(), Access.fromVerbsFlags(flags));
      } catch (RdmaException mergedRangeRefused) {
        // Its other bytes may be read-only or gone, or the whole too large.
      }
    }
    return pinner.pin(address, length, access);
  }
}
