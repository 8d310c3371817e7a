package io.mkey4j.ksm.internal.watch;

import io.mkey4j.ksm.internal.cache.Watcher;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.os.Userfaultfd;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * The pages that are registered with the kernel, for every cache of the process. A page stays
 * registered while any entry, or any miss under way, covers it.
 */
final class WatchedRanges {
  private static final int DEFAULT_MAX_MAP_COUNT = 65_530;

  private final Userfaultfd kernel;
  private final Pagemap pagemap;
  private final SpanTree<Span> ranges = new SpanTree<>();

  // Each range can split a mapping in three, so this takes at most a quarter of the kernel's limit.
  private final long limit =
      SystemFiles.lines(Path.of("/proc/sys/vm/max_map_count")).stream()
              .mapToLong(Long::parseLong)
              .findFirst()
              .orElse(DEFAULT_MAX_MAP_COUNT)
          / 8;
  private int count;

  WatchedRanges(Userfaultfd kernel, Pagemap pagemap) {
    this.kernel = kernel;
    this.pagemap = pagemap;
  }

  synchronized boolean isFull() {
    return count >= limit;
  }

  synchronized Watcher.@Nullable Watch watch(long start, long end) {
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
    }
  }
}
