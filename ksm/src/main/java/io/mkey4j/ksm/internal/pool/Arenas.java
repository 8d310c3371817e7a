package io.mkey4j.ksm.internal.pool;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.MemoryHandle;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * Registers and releases a pool's arenas, within its limit and the process's. It is called with no
 * lock held.
 */
final class Arenas {
  static final long STANDARD_SIZE = 32 << 20;

  /** From here each is as large as all before it, up to the standard size. */
  static final int FIRST_SIZE = 2 << 20;

  // So much of an arena can be lost at its end. A larger buffer gets an arena of its own size.
  private static final int LARGEST_SHARE = 4;

  private final KeyContext context;
  private final long maxBytes;
  private final String limitName;
  private final long page;
  private final LongFunction<MemoryHandle> source;

  @GuardedBy("this")
  private long count;

  @GuardedBy("this")
  private long pinned;

  @GuardedBy("this")
  private long reserved;

  /** Those that the pool has given up and that still count: under way, or refused. */
  @GuardedBy("this")
  private final Set<TrackedRegistration> releasing = new LinkedHashSet<>();

  Arenas(KeyContext context, PoolOptions options, LongFunction<MemoryHandle> source) {
    this.context = context;
    this.maxBytes = options.maxBytes();
    this.limitName = options.limitName();
    this.page = options.pageSize();
    this.source = source;
  }

  /** An arena of at least {@code size} bytes; null if the pool's limit leaves no room for one. */
  @Nullable MemoryHandle add(long size) {
    long least = Ranges.roundUp(size, page);
    long wanted = reserve(least, context.hca().pd().memlock(), context.registrar().capacity());
    if (wanted == 0) {
      return null;
    }
    long made = 0;
    try {
      for (long length = wanted; ; length = Math.max(least, Ranges.roundUp(length / 2, page))) {
        try {
          MemoryHandle arena = source.apply(length);
          countUntilReleased(RegistrationHandle.behind(arena));
          made = length;
          return arena;
        } catch (RdmaException e) {
          if (length == least
              || (e.errno() != LibcAbi.ENOMEM && e.reason() != RdmaException.Reason.LIMIT)
              || e.reason() == RdmaException.Reason.OUT_OF_KEYS) {
            throw e;
          }
        }
      }
    } finally {
      account(made, made - wanted);
    }
  }

  synchronized void giveUp(Arena empty) {
    releasing.add(empty.registration);
  }

  /** Releases all that were given up, or waits for whoever does, and returns their bytes. */
  long release(boolean throwsRefusal) {
    List<TrackedRegistration> all;
    synchronized (this) {
      all = List.copyOf(releasing);
    }
    Teardown teardown = new Teardown();
    long bytes = 0;
    for (TrackedRegistration arena : all) {
      if (throwsRefusal) {
        teardown.run(arena::close);
      }
      bytes += arena.isDeallocated() || (!throwsRefusal && arena.tryClose()) ? arena.length() : 0;
    }
    teardown.finish();
    return bytes;
  }

  /** Throws at once for a length that no state of the pool could serve. */
  void checkLength(long length) {
    if (length > Ranges.roundDown(maxBytes, page)) {
      throw refusal(length, "it is larger than that");
    }
  }

  RdmaException refusal(long length, String why) {
    return new RdmaException(
        RdmaException.Reason.LIMIT,
        "no room for a buffer of %s bytes: %s is %s, and %s"
            .formatted(length, limitName, Values.formatSize(maxBytes), why));
  }

  /** Whether one page alone is beyond the standard size. */
  boolean areLargePages() {
    return page > STANDARD_SIZE;
  }

  synchronized boolean hasRoomFor(long size) {
    return Ranges.roundUp(size, page) <= maxBytes - reserved;
  }

  synchronized long count() {
    return count;
  }

  synchronized long pinned() {
    return pinned;
  }

  private void countUntilReleased(TrackedRegistration arena) {
    try {
      arena.whenDeallocated(() -> released(arena));
    } catch (Throwable e) {
      Teardown.undo(e, arena::close);
      throw e;
    }
  }

  private synchronized void released(TrackedRegistration arena) {
    Reclaimers.released();
    releasing.remove(arena);
    account(-arena.length(), -arena.length());
  }

  private synchronized long reserve(long least, Memlock memlock, long memory) {
    long room = Ranges.roundDown(maxBytes - reserved, page);
    if (least > room) {
      return 0;
    }
    // A quarter at a time leaves room for the queue pairs, and for other users of a limit.
    long wanted =
        Math.min(
            Math.min(STANDARD_SIZE, Math.max(FIRST_SIZE, Long.highestOneBit(reserved))),
            memory / LARGEST_SHARE);
    if (memlock.applies()) {

      wanted = Math.min(wanted, memlock.limit() - memlock.pinned());
    }
    wanted =
        least > wanted / LARGEST_SHARE && least > SizeClasses.MAX_CACHED
            ? least
            : Math.max(least, Ranges.roundDown(Math.min(wanted, room), page));
    reserved += wanted;
    return wanted;
  }

  private synchronized void account(long pinnedChange, long reservedChange) {
    count += Long.signum(pinnedChange);
    pinned += pinnedChange;
    reserved += reservedChange;
  }
}
