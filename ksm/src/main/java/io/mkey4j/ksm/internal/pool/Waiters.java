package io.mkey4j.ksm.internal.pool;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.PoolStats;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.verbs.RdmaException;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The calls of {@link BufferPool#takeAsync} that found no buffer. One thread serves them in order.
 */
final class Waiters {
  // Room that another pool or process gives back is not announced.
  private static final long RETRY_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

  private static final class Waiter {
    final CompletableFuture<PooledBuffer> result = new CompletableFuture<>();
    final long length;

    Waiter(long length) {
      this.length = length;
    }
  }

  private final BufferPool pool;
  private final Janitor janitor;
  private final LongSupplier capacity;
  private final AtomicInteger gathering;
  private volatile boolean any;

  @GuardedBy("this")
  private final Set<Waiter> queue = new LinkedHashSet<>();

  @GuardedBy("this")
  private boolean serving;

  @GuardedBy("this")
  private boolean woken;

  @GuardedBy("this")
  private @Nullable Future<?> retry;

  /**
   * None yet.
   *
   * @param capacity the most that the process could pin
   * @param gathering is raised while there are any, so that each close goes to the pool and wakes
   *     them
   */
  Waiters(BufferPool pool, Janitor janitor, LongSupplier capacity, AtomicInteger gathering) {
    this.gathering = gathering;
    this.capacity = capacity;
    this.pool = pool;
    this.janitor = janitor;
  }

  boolean any() {
    return any;
  }

  CompletableFuture<PooledBuffer> add(long length) {
    Waiter waiter = new Waiter(length);
    boolean first;
    synchronized (this) {
      first = queue.isEmpty();
      queue.add(waiter);
      noteAny();
    }
    CompletableFuture<PooledBuffer> unused =
        waiter.result.whenComplete(
            (buffer, failure) -> {
              if (remove(waiter)) {
                wake();
              }
            });
    if (first) {
      wake();
    }
    return waiter.result;
  }

  /** Says that there may be room now, or that the pool has closed. */
  void wake() {
    if (any && startsServing()) {
      janitor.async().execute(this::serve);
    }
  }

  private synchronized boolean startsServing() {
    woken = true;
    boolean starts = !serving;
    serving = true;
    return starts;
  }

  private void serve() {
    boolean blocked = false;
    for (Waiter first; (first = next(blocked)) != null; ) {
      blocked = !tryServe(first);
    }
  }

  /** The oldest, unless it was refused and nothing has happened since. */
  private synchronized @Nullable Waiter next(boolean blocked) {
    serving = !queue.isEmpty() && (woken || !blocked);
    woken = false;
    if (retry != null) {
      retry.cancel(false);
    }
    retry = null;
    try {
      retry = serving || queue.isEmpty() ? null : janitor.after(RETRY_NANOS, this::wake);
    } catch (OutOfMemoryError noThread) {
      // The next close wakes them.
    }
    return serving ? queue.iterator().next() : null;
  }

  private boolean tryServe(Waiter waiter) {
    try {
      // Asked first, so that a refusal is final only if no buffer could have come back.
      boolean mayComeBack = hasOpenBuffers();
      PooledBuffer buffer = takeOrNull(waiter.length, mayComeBack);
      if (buffer == null) {
        return false;
      }
      remove(waiter);
      janitor.async().complete(waiter.result, () -> buffer);
    } catch (Throwable e) {
      remove(waiter);
      janitor.async().fail(waiter.result, e);
    }
    return true;
  }

  private @Nullable PooledBuffer takeOrNull(long length, boolean mayComeBack) {
    try {
      return pool.take(length);
    } catch (RdmaException e) {
      if (e.isShortage()
          && (mayComeBack || hasOpenBuffers())
          && SizeClasses.roundUp(length) <= capacity.getAsLong()) {
        return null;
      }
      throw e;
    }
  }

  private boolean hasOpenBuffers() {
    PoolStats now = pool.stats();
    return now.liveBuffers() > now.leaks();
  }

  private synchronized boolean remove(Waiter waiter) {
    boolean was = queue.remove(waiter);
    noteAny();
    return was;
  }

  private synchronized void noteAny() {
    if (any == queue.isEmpty()) {
      any = !queue.isEmpty();
      gathering.addAndGet(any ? 1 : -1);
    }
  }
}
