package io.mkey4j.ksm.internal.budget;

import io.mkey4j.ksm.Budget;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.MemoryLimit;
import io.mkey4j.verbs.internal.util.MemoryLimits.Binding;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.LongSupplier;

/**
 * Keeps pinned memory from getting the process killed.
 *
 * <p>Under each limit, the room is the limit less a margin, what is in use, what is reserved, and
 * what the heap may still touch. Use is measured, so it has everything else under that limit too,
 * and it is measured again whenever a step's worth of pages has come in. The kernel counts pinned
 * pages of the page cache as reclaimable, so those are added. The monitor is never held while
 * anything is evicted.
 */
public final class MemoryBudget {
  private static final long MIB = 1 << 20;
  private static final long MIN_STEP = 4 * MIB;
  private static final long MAX_AGE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  // So many processes can each take a step at once before any sees another's.
  private static final int STEPS_IN_ROOM = 32;

  /** The JVM's heap, in bytes. */
  interface Heap {
    long max();

    long committed();

    long used();

    /** What is in memory. It may be slow. */
    long resident(boolean fresh);
  }

  /** The last measurement under one memory policy, less what has been asked for since. */
  private static final class Reading {
    MemoryLimit tightest = new MemoryLimit("none", Long.MAX_VALUE, 0, true);
    long at = System.nanoTime() - 2 * MAX_AGE_NANOS;
    long room;
    long forHeap;
    long unseen;

    void add(long bytes) {
      room += room == Long.MAX_VALUE ? 0 : bytes;
    }
  }

  /** Room for one range's pages, until they are in memory or will not be. Safe across threads. */
  public final class Reservation implements AutoCloseable {
    private final Binding binding;
    private final LongSupplier absent;
    private final boolean pageCache;
    private final long wanted;
    private long left;
    private long stepped;

    private Reservation(Binding binding, long wanted, LongSupplier absent, boolean pageCache) {
      this.binding = binding;
      this.wanted = wanted;
      this.absent = absent;
      this.pageCache = pageCache;
    }

    /** Whether so many bytes are too many to bring in without a look at the limits in between. */
    public boolean needsSteps(long bytes) {
      synchronized (MemoryBudget.this) {
        return !pageCache && left > 0 && bytes > stepSize(reading(binding));
      }
    }

    /**
     * Runs work that brings in part of the pages, if there is still room for all the rest.
     *
     * @throws RdmaException with {@code LIMIT} if others have taken the room meanwhile
     */
    public void step(long bytes, Runnable bringIn) {
      if (shortfall(bytes, false) > 0) {
        keep(absent.getAsLong());
        if (!ProcessBudget.makeRoom(Shortage.MEMORY, () -> shortfall(0, true))) {
          throw refusal(wanted, binding);
        }
      }
      bringIn.run();
      synchronized (MemoryBudget.this) {
        // From now on they are measured. Which of the pages were absent is not known, so the rest
        // may have them all.
        stepped += pageCache ? 0 : bytes;
        keep(Math.max(0, wanted - stepped));
      }
    }

    @Override
    public void close() {
      keep(0);
    }

    private long shortfall(long bytes, boolean fresh) {
      synchronized (MemoryBudget.this) {
        if (left == 0) {
          return 0;
        }
        Reading reading = reading(binding);
        measure(binding, fresh || reading.unseen + bytes > stepSize(reading), fresh);
        reading.unseen += bytes;
        return -reading.room;
      }
    }

    private void keep(long bytes) {
      synchronized (MemoryBudget.this) {
        long needless = Math.max(0, left - bytes);
        left -= needless;
        reserved -= needless;
      }
    }

    /** Reserves the bytes, or gives how many are missing. */
    private long take(long bytes, boolean fresh) {
      synchronized (MemoryBudget.this) {
        long missing = withTables(bytes) - measure(binding, fresh, fresh).room;
        if (missing <= 0) {
          left = bytes;
          reserved += bytes;
          changeRoom(-bytes);
        }
        return missing;
      }
    }
  }

  private final Function<Binding, List<MemoryLimit>> limits;
  private final Heap heap;
  private final Reading unbound = new Reading();
  private final Map<Binding, Reading> bound = new HashMap<>();
  private long reserved;
  private long held;
  private long heldPageCache;

  MemoryBudget(Function<Binding, List<MemoryLimit>> limits, Heap heap) {
    this.limits = limits;
    this.heap = heap;
  }

  /**
   * Reserves room for pages that are about to be pinned.
   *
   * @param absent how many of the bytes are not in use yet; it may be slow
   * @param pageCache whether the kernel will go on counting them as reclaimable
   * @throws RdmaException with {@code LIMIT} if evicting makes no room
   */
  public Reservation reserve(long bytes, LongSupplier absent, boolean pageCache, Binding binding) {
    Reservation reservation = new Reservation(binding, bytes, absent, pageCache);
    if (bytes == 0 || reservation.take(bytes, false) <= 0) {
      return reservation;
    }
    long needed = absent.getAsLong();
    if (needed == 0
        || (needed <= capacity(binding, true)
            && ProcessBudget.makeRoom(Shortage.MEMORY, () -> reservation.take(needed, true)))) {
      return reservation;
    }
    throw refusal(needed, binding);
  }

  /**
   * Whether the last measurement, however old, had room for the bytes. It is for pages that seem to
   * be in use already, for which measuring would take as long as pinning.
   */
  public synchronized boolean hadRoomFor(long bytes, Binding binding) {
    return withTables(bytes) <= reading(binding).room;
  }

  /** Counts memory that stays because it is pinned; with negative bytes, no longer. */
  public synchronized void hold(long bytes, boolean pageCache) {
    held += bytes;
    heldPageCache += pageCache ? bytes : 0;
    if (bytes < 0) {
      changeRoom(-bytes);
    }
  }

  /**
   * Evicts what is idle, as far as there is any, so that a quarter of the capacity would be free
   * after {@code bytes} more. That is for the rest of the process, which asks nobody.
   */
  public void keepSlack(long bytes, Binding binding) {
    if (lackOfSlack(bytes, binding, false) > 0) {
      boolean unused =
          ProcessBudget.makeRoom(Shortage.MEMORY, () -> lackOfSlack(bytes, binding, true));
    }
  }

  /** What the library could hold in all. */
  public long capacity(Binding binding) {
    return capacity(binding, false);
  }

  synchronized Budget.Limit figures(Binding binding) {
    Reading now = measure(binding, false, false);
    return new ProcessBudget.Figures(
        now.tightest.name(), now.tightest.bytes(), held, Math.max(0, now.room));
  }

  private synchronized long capacity(Binding binding, boolean fresh) {
    long room = measure(binding, fresh, fresh).room;
    return room == Long.MAX_VALUE ? room : Math.max(0, room + held + reserved);
  }

  private synchronized long lackOfSlack(long bytes, Binding binding, boolean fresh) {
    long room = measure(binding, fresh, false).room;
    return room == Long.MAX_VALUE ? 0 : capacity(binding, false) / 4 + bytes - room;
  }

  // The kernel's and the card's tables for the pages.
  private static long withTables(long bytes) {
    return bytes + bytes / 256;
  }

  private long stepSize(Reading reading) {
    return Math.max(MIN_STEP, reading.room / STEPS_IN_ROOM + reserved / STEPS_IN_ROOM);
  }

  private void changeRoom(long bytes) {
    unbound.add(bytes);
    for (Reading reading : bound.values()) {
      reading.add(bytes);
    }
  }

  private Reading reading(Binding binding) {
    return binding.nodes().isEmpty()
        ? unbound
        : bound.computeIfAbsent(binding, unused -> new Reading());
  }

  /** {@code exact} says that a refusal hangs on it. */
  private Reading measure(Binding binding, boolean fresh, boolean exact) {
    Reading reading = reading(binding);
    if (fresh || System.nanoTime() - reading.at > MAX_AGE_NANOS) {
      long used = heap.used();
      compare(limits.apply(binding), used, reading);
      // What is committed and not in use may or may not be in memory.
      if (heap.committed() - used > reading.room / 2 || (exact && reading.room != Long.MAX_VALUE)) {
        // Before the limits: a page that is touched meanwhile then counts twice, and not never.
        long resident = heap.resident(exact);
        compare(limits.apply(binding), resident, reading);
      }
      reading.unseen = 0;
      reading.at = System.nanoTime();
    }
    return reading;
  }

  private void compare(List<MemoryLimit> now, long heapInMemory, Reading reading) {
    if (now.isEmpty() && reading.tightest.bytes() != Long.MAX_VALUE) {
      // They cannot be read just now, as when descriptors have run out.
      return;
    }
    reading.room = Long.MAX_VALUE;
    for (MemoryLimit limit : now) {
      // A heap that cannot fit anyway says nothing of what is needed.
      long heapSize = heap.max() < limit.bytes() ? heap.max() : limit.bytes() / 2;
      long growth = limit.hasHeap() ? Math.max(0, heapSize - heapInMemory) : 0;
      // It must at least hold the collector's tables, which are touched with the heap.
      long margin =
          Math.max(growth / 32, Math.min(Math.max(limit.bytes() / 64, 24 * MIB), 256 * MIB));
      long left = limit.bytes() - margin - limit.used() - heldPageCache - reserved - growth;
      if (left < reading.room) {
        reading.room = left;
        reading.tightest = limit;
        reading.forHeap = growth;
      }
    }
  }

  private synchronized RdmaException refusal(long bytes, Binding binding) {
    Reading last = reading(binding);
    return new RdmaException(
        RdmaException.Reason.LIMIT,
        "%s bytes cannot be pinned, because %s is %s bytes: %s are in use, of which mkey4j holds %s, and %s are left for the heap to grow. Close something, raise that limit or lower -Xmx"
            .formatted(
                bytes,
                last.tightest.name(),
                last.tightest.bytes(),
                last.tightest.used() + heldPageCache,
                held,
                last.forHeap));
  }
}
