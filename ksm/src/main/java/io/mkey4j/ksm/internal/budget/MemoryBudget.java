package io.mkey4j.ksm.internal.budget;

import io.mkey4j.ksm.Budget;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.MemoryLimit;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import java.util.function.Supplier;

/**
 * Keeps pinned memory from getting the process killed.
 *
 * <p>Under each limit, the room is the limit less a margin, what is in use, and what the heap may
 * still grow by. Use is measured, so it has everything else under that limit too. The kernel counts
 * pinned pages of the page cache as reclaimable, so those are added. Between measurements, requests
 * are subtracted from the last one. The monitor is never held while anything is evicted.
 */
public final class MemoryBudget {
  private static final long MIB = 1 << 20;
  private static final long MAX_AGE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  // A request for more than this share of the room does not rely on an earlier measurement.
  private static final int SMALL_SHARE = 32;

  /** The JVM's heap, in bytes. */
  record Heap(long used, long committed, long max) {
    static Heap now() {
      Runtime jvm = Runtime.getRuntime();
      return new Heap(jvm.totalMemory() - jvm.freeMemory(), jvm.totalMemory(), jvm.maxMemory());
    }
  }

  private final Supplier<List<MemoryLimit>> limits;
  private final Supplier<Heap> heaps;
  private MemoryLimit tightest = new MemoryLimit("none", Long.MAX_VALUE, 0);
  private long measuredAt = System.nanoTime() - 2 * MAX_AGE_NANOS;
  private long room;
  private long forHeap;
  private long mostHeapUsed;
  private long reserved;
  private long held;
  private long heldPageCache;

  MemoryBudget(Supplier<List<MemoryLimit>> limits, Supplier<Heap> heaps) {
    this.limits = limits;
    this.heaps = heaps;
  }

  /**
   * Reserves room for pages that are about to be pinned, until {@link #unreserve}.
   *
   * @param exact how many of the bytes are not in use already; it may be slow
   * @return the bytes that were reserved
   * @throws RdmaException with {@code LIMIT} if evicting makes no room
   */
  public long reserve(long bytes, LongSupplier exact) {
    if (take(bytes, isLarge(bytes)) <= 0) {
      return bytes;
    }
    long needed = exact.getAsLong();
    if (needed == 0
        || (needed <= capacity(true)
            && ProcessBudget.makeRoom(Shortage.MEMORY, () -> take(needed, true)))) {
      return needed;
    }
    throw refusal(needed);
  }

  /**
   * Reserves room by the last measurement, however old, or says false. It is for pages that seem to
   * be in use already, for which measuring would take as long as pinning.
   */
  public synchronized boolean reserveUnmeasured(long bytes) {
    return take(bytes) <= 0;
  }

  /** Ends a reservation, once its pages are in memory or will not be. */
  public synchronized void unreserve(long bytes) {
    reserved -= bytes;
  }

  /** Counts memory that stays because it is pinned; with negative bytes, no longer. */
  public synchronized void hold(long bytes, boolean pageCache) {
    held += bytes;
    heldPageCache += pageCache ? bytes : 0;
    room -= bytes < 0 && room != Long.MAX_VALUE ? bytes : 0;
  }

  /**
   * Evicts what is idle, as far as there is any, so that a quarter of the capacity would be free
   * after {@code bytes} more. That is for the rest of the process, which asks nobody.
   */
  public void keepSlack(long bytes) {
    if (lackOfSlack(bytes, false) > 0) {
      boolean unused = ProcessBudget.makeRoom(Shortage.MEMORY, () -> lackOfSlack(bytes, true));
    }
  }

  /** What the library could hold in all. */
  public long capacity() {
    return capacity(false);
  }

  synchronized Budget.Limit figures() {
    measure(false);
    return new ProcessBudget.Figures(tightest.name(), tightest.bytes(), held, Math.max(0, room));
  }

  private synchronized boolean isLarge(long bytes) {
    return bytes >= 16 * MIB && bytes > room / SMALL_SHARE;
  }

  private synchronized long capacity(boolean fresh) {
    measure(fresh);
    return room == Long.MAX_VALUE ? room : Math.max(0, room + held + reserved);
  }

  private synchronized long lackOfSlack(long bytes, boolean fresh) {
    long capacity = capacity(fresh);
    return capacity == Long.MAX_VALUE ? 0 : capacity / 4 + bytes - room;
  }

  /** Reserves the bytes, or gives how many are missing. */
  private synchronized long take(long bytes, boolean fresh) {
    measure(fresh);
    return take(bytes);
  }

  private long take(long bytes) {
    // The kernel's and the card's tables for the pages.
    long missing = bytes + bytes / 256 - room;
    if (missing <= 0) {
      room -= room == Long.MAX_VALUE ? 0 : bytes;
      reserved += bytes;
    }
    return missing;
  }

  private void measure(boolean fresh) {
    if (!fresh && System.nanoTime() - measuredAt < MAX_AGE_NANOS) {
      return;
    }
    Heap heap = heaps.get();
    mostHeapUsed = Math.max(mostHeapUsed, heap.used);
    long least = Long.MAX_VALUE;
    for (MemoryLimit limit : limits.get()) {
      long used = limit.used() + heldPageCache;
      long growth = heapGrowth(heap, limit.bytes(), used - held);
      long margin = Math.min(Math.max(limit.bytes() / 64, 24 * MIB), 256 * MIB);
      long left = limit.bytes() - margin - used - reserved - growth;
      if (left < least) {
        least = left;
        tightest = limit;
        forHeap = growth;
      }
    }
    room = least;
    measuredAt = System.nanoTime();
  }

  // How much of the committed heap is in memory cannot be read. It is at least what has been used,
  // and at least what the rest of a JVM does not explain.
  private long heapGrowth(Heap heap, long limit, long usedByOthers) {
    long restOfJvm = 128 * MIB + heap.max / 32;
    long inMemory = Math.min(heap.committed, Math.max(mostHeapUsed, usedByOthers - restOfJvm));
    // A heap that cannot fit anyway says nothing of what is needed.
    return Math.max(0, (heap.max < limit ? heap.max : limit / 2) - inMemory);
  }

  private synchronized RdmaException refusal(long bytes) {
    return new RdmaException(
        RdmaException.Reason.LIMIT,
        "%s bytes cannot be pinned, because %s is %s bytes: %s are in use, of which mkey4j holds %s, and %s are left for the heap to grow. Close something, raise that limit or lower -Xmx"
            .formatted(
                bytes,
                tightest.name(),
                tightest.bytes(),
                tightest.used() + heldPageCache,
                held,
                forHeap));
  }
}
