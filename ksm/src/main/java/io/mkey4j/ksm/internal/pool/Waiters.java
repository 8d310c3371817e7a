package io.mkey4j.ksm.internal.pool;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.verbs.RdmaException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The calls of {@link BufferPool#takeAsync} that found no buffer. One thread serves them in order.
 */
final class Waiters {
  // Room that another pool or process gives back is not announced.
  private static final long RETRY_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

  private final BufferPool pool;
  private final Janitor janitor;
  private volatile boolean any;

  @GuardedBy("this")
  private final Map<CompletableFuture<PooledBuffer>, Long> lengths = new LinkedHashMap<>();

  @GuardedBy("this")
  private boolean serving;

  @GuardedBy("this")
  private boolean woken;

  @GuardedBy("this")
  private @Nullable Future<?> retry;

  Waiters(BufferPool pool, Janitor janitor) {
    this.pool = pool;
    this.janitor = janitor;
  }

  boolean any() {
    return any;
  }

  CompletableFuture<PooledBuffer> add(long length) {
    CompletableFuture<PooledBuffer> result = new CompletableFuture<>();
    boolean first;
    synchronized (this) {
      first = lengths.isEmpty();
      lengths.put(result, length);
      any = true;
    }
    CompletableFuture<PooledBuffer> unused =
        result.whenComplete(
            (buffer, failure) -> {
              if (remove(result)) {
                wake();
              }
            });
    if (first) {
      wake();
    }
    return result;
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
    for (Map.Entry<CompletableFuture<PooledBuffer>, Long> first;
        (first = next(blocked)) != null; ) {
      blocked = !tryServe(first.getKey(), first.getValue());
    }
  }

  /** The oldest, unless it was refused and nothing has happened since. */
  private synchronized Map.@Nullable Entry<CompletableFuture<PooledBuffer>, Long> next(
      boolean blocked) {
    serving = !lengths.isEmpty() && (woken || !blocked);
    woken = false;
    if (retry != null) {
      retry.cancel(false);
    }
    retry = null;
    try {
      retry = serving || lengths.isEmpty() ? null : janitor.after(RETRY_NANOS, this::wake);
    } catch (OutOfMemoryError noThread) {
      // The next close wakes them.
    }
    return serving ? lengths.entrySet().iterator().next() : null;
  }

  private boolean tryServe(CompletableFuture<PooledBuffer> result, long length) {
    try {
      // Asked first, so that a refusal is final only if no buffer could have come back.
      boolean mayComeBack = pool.stats().liveBuffers() > 0;
      PooledBuffer buffer = takeOrNull(length, mayComeBack);
      if (buffer == null) {
        return false;
      }
      remove(result);
      janitor.async().complete(result, () -> buffer);
    } catch (Throwable e) {
      remove(result);
      janitor.async().fail(result, e);
    }
    return true;
  }

  private @Nullable PooledBuffer takeOrNull(long length, boolean mayComeBack) {
    try {
      return pool.take(length);
    } catch (RdmaException e) {
      if (e.isShortage() && (mayComeBack || pool.stats().liveBuffers() > 0)) {
        return null;
      }
      throw e;
    }
  }

  private synchronized boolean remove(CompletableFuture<PooledBuffer> result) {
    boolean was = lengths.remove(result) != null;
    any = !lengths.isEmpty();
    return was;
  }
}
