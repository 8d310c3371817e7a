package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs a domain's calls that can wait, for callers that cannot. Work on memory and work on keys
 * each have threads of their own, so that a slow disk delays no key. Futures complete as callbacks.
 */
public final class AsyncCalls {
  /**
   * A call that queues a request for the card, and gives the rest of itself, which waits for that.
   */
  public interface KeyCall<T extends @Nullable Object> {
    Supplier<T> begin();
  }

  private final Executor loads;
  private final Executor keys;
  private final Executor callbacks;
  private final Runnable runBatch = this::runBatch;

  @GuardedBy("this")
  private List<Supplier<Runnable>> batch = new ArrayList<>();

  AsyncCalls(Executor loads, Executor keys, Executor callbacks) {
    this.loads = loads;
    this.keys = keys;
    this.callbacks = callbacks;
  }

  /** Runs work that may wait for a disk or a registration. */
  public void execute(Runnable work) {
    loads.execute(work);
  }

  /** The same for a result, which is closed if the future has been cancelled or completed. */
  public <T extends AutoCloseable> CompletableFuture<T> load(Supplier<T> work) {
    return load(new CompletableFuture<>(), work);
  }

  /** The same with the caller's future. The work does not start once that is done. */
  public <T extends AutoCloseable> CompletableFuture<T> load(
      CompletableFuture<T> result, Supplier<T> work) {
    loads.execute(
        () -> {
          if (!result.isDone()) {
            complete(result, work);
          }
        });
    return result;
  }

  /**
   * Runs a call on keys to its end, whatever becomes of the future. A late result is closed.
   *
   * @param sharesWait whether the call is brief, so that all those that are queued together can
   *     begin before any waits, and so share a doorbell
   */
  public <T extends @Nullable Object> CompletableFuture<T> onKeys(
      boolean sharesWait, KeyCall<T> call) {
    CompletableFuture<T> result = new CompletableFuture<>();
    Supplier<Runnable> begin = () -> begin(result, call);
    if (!sharesWait) {
      keys.execute(() -> begin.get().run());
    } else if (addToBatch(begin)) {
      keys.execute(runBatch);
    }
    return result;
  }

  /** Runs work on this thread, and has its outcome delivered. A late result is closed. */
  public <T extends @Nullable Object> void complete(CompletableFuture<T> result, Supplier<T> work) {
    T value;
    try {
      value = work.get();
    } catch (Throwable e) {
      fail(result, e);
      return;
    }
    callbacks.execute(
        () -> {
          if (!result.complete(value) && value instanceof AutoCloseable late) {
            keys.execute(() -> close(late));
          }
        });
  }

  public void fail(CompletableFuture<?> result, Throwable cause) {
    callbacks.execute(() -> result.completeExceptionally(cause));
  }

  private <T extends @Nullable Object> Runnable begin(
      CompletableFuture<T> result, KeyCall<T> call) {
    try {
      Supplier<T> rest = call.begin();
      return () -> complete(result, rest);
    } catch (Throwable e) {
      return () -> fail(result, e);
    }
  }

  private synchronized boolean addToBatch(Supplier<Runnable> begin) {
    batch.add(begin);
    return batch.size() == 1;
  }

  private void runBatch() {
    List<Supplier<Runnable>> calls;
    synchronized (this) {
      calls = batch;
      batch = new ArrayList<>();
    }
    calls.stream().map(Supplier::get).toList().forEach(Runnable::run);
  }

  private static void close(AutoCloseable late) {
    try {
      late.close();
    } catch (Exception refused) {
      // The janitor has logged it, and tries again.
    }
  }
}
