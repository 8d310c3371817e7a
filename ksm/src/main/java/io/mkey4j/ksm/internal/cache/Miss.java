package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.cache.Entry.Tenure;
import io.mkey4j.ksm.internal.pin.Pinned;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A registration that one thread is making for the cache. The cache's lock guards it. */
final class Miss extends Span {
  final Tenure tenure;

  /** The entries that it takes the place of. */
  final List<Entry> absorbed;

  /** Invalidated meanwhile: the result may serve its own lease and no other. */
  boolean spoiled;

  boolean done;

  private Miss(long start, long end, int flags, Tenure tenure, List<Entry> absorbed) {
    super(start, end, flags, 0);
    this.tenure = tenure;
    this.absorbed = absorbed;
  }

  /**
   * Decides what to register.
   *
   * @param lasting the range around it that is known to stay mapped, if any. Without one nothing is
   *     merged, because a part of the union could be freed while the rest is still leased
   */
  static Miss plan(long start, long end, int flags, @Nullable Span lasting, Shelf shelf) {
    if (lasting == null) {
      return new Miss(start, end, flags, Tenure.LEASED, List.of());
    }
    List<Entry> absorbed = new ArrayList<>();
    long from = start;
    long to = end;
    int union = flags;
    for (Entry entry : shelf.overlapping(start, end)) {
      if (entry.tenure == Tenure.KEPT
          && remote(entry.flags) == remote(flags)
          && lasting.serves(entry.start, entry.length(), 0)) {
        absorbed.add(entry);
        from = Math.min(from, entry.start);
        to = Math.max(to, entry.end);
        union |= entry.flags;
      }
    }
    return to - from > shelf.maxBytes()
        ? new Miss(start, end, flags, Tenure.KEPT, List.of())
        : new Miss(from, to, union, Tenure.KEPT, absorbed);
  }

  /** Registers the merged range, or failing that the one that was asked for. */
  Pinned pin(Pinner pinner, long address, long length, Access access) {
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
