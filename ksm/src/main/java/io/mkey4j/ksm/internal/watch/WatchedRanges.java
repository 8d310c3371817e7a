package io.mkey4j.ksm.internal.watch;

import io.mkey4j.ksm.internal.budget.ProcessBudget;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.os.Userfaultfd;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import org.jspecify.annotations.Nullable;

/**
 * The pages that are registered with the kernel, for every cache of the process. A page stays
 * registered while any entry, or any miss under way, covers it.
 */
final class WatchedRanges {

  private final Userfaultfd kernel;
  private final Pagemap pagemap;
  private final SpanTree<Span> ranges = new SpanTree<>();

  // Each range can split a mapping in three, so this takes at most a quarter of the kernel's limit.
  private final long limit = Mappings.limit() / 8;
  private int count;

  WatchedRanges(Userfaultfd kernel, Pagemap pagemap) {
    this.kernel = kernel;
    this.pagemap = pagemap;
  }

  Watcher.@Nullable Watch watch(long start, long end) {
    if (isFull()) {
      Reclaimers.relieve(Shortage.WATCHES, 1, null);
    }
    if (!ProcessBudget.MAPPINGS.tryHold(Watcher.MAPPINGS)) {
      return null;
    }
    Watcher.Watch watch = null;
    try {
      prepareToSplit(start);
      prepareToSplit(end - 1);
      watch = register(start, end);
      return watch;
    } finally {
      if (watch == null) {
        ProcessBudget.MAPPINGS.release(Watcher.MAPPINGS);
      }
    }
  }

  // Parts of a mapping that are first written after a split get an anon_vma each, and never join
  // again (Linux, mm/vma.c, is_mergeable_anon_vma). Reading first shows that no file would be
  // dirtied.
  private void prepareToSplit(long address) {
    if (Libc.madvise(address, 1, LibcAbi.MADV_POPULATE_READ) == 0
        && pagemap.isPrivate(address, address + 1)) {
      Libc.madvise(address, 1, LibcAbi.MADV_POPULATE_WRITE);
    }
  }

  private synchronized boolean isFull() {
    return count >= limit;
  }

  private synchronized Watcher.@Nullable Watch register(long start, long end) {
    if (isFull()) {
      return null;
    }
    Range range =
        new Range(Ranges.roundDown(start, Libc.pageSize()), Ranges.roundUp(end, Libc.pageSize()));
    // Also where an older range covers it, whose pages may since have been replaced.
    if (kernel.register(range.start, range.end) != 0) {
      return null;
    }
    ranges.add(range);
    count++;
    return range;
  }

  synchronized void unregisterUncovered(long start, long end) {
    for (long at = start; at < end; ) {
      Span covering = ranges.farthestAt(at);
      long next = covering != null ? covering.end : Math.min(end, ranges.nextStart(at));
      if (covering == null) {
        kernel.unregister(at, next);
      }
      at = next;
    }
  }

  private final class Range extends Span implements Watcher.Watch {
    Range(long start, long end) {
      super(start, end);
    }

    // Shared memory can be registered, but loses pages through its file with no event.
    @Override
    public boolean coversPinnedPages() {
      return pagemap.isPrivate(start, end);
    }

    @Override
    public void close() {
      synchronized (WatchedRanges.this) {
        ranges.remove(this);
        count--;
        unregisterUncovered(start, end);
      }
      ProcessBudget.MAPPINGS.release(Watcher.MAPPINGS);
    }
  }
}
