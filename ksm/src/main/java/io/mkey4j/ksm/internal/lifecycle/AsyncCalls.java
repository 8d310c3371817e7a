package io.mkey4j.ksm.internal.lifecycle;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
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
   * Runs a call on keys to its end, whatever becomes of the future. A late result is closed. Its
   * wait goes to the back of the queue, so calls that are queued together share a doorbell.
   */
  public <T extends @Nullable Object> CompletableFuture<T> onKeys(KeyCall<T> call) {
    return onKeys(call, null);
  }

  /** The same with the future completed on {@code loop}, if there is one. */
  public <T extends @Nullable Object> CompletableFuture<T> onKeys(
      KeyCall<T> call, @Nullable Executor loop) {
    CompletableFuture<T> result = new CompletableFuture<>();
    keys.execute(
        () -> {
          try {
            finish(result, call.begin(), loop);
          } catch (Throwable e) {
            deliver(() -> result.completeExceptionally(e), loop);
          }
        });
    return result;
  }

  /** Runs the rest of a call on keys, and completes its future on {@code loop} if there is one. */
  public <T extends @Nullable Object> void finish(
      CompletableFuture<T> result, Supplier<T> rest, @Nullable Executor loop) {
    keys.execute(() -> complete(result, rest, loop));
  }

  public Executor callbacks() {
    return callbacks;
  }

  /** Runs a close in that way, with the revocation of its keys queued first. */
  public CompletableFuture<Void> close(Counted closed, Runnable close, @Nullable Executor loop) {
    return this.<@Nullable Void>onKeys(
        () -> {
          closed.markClosed();
          return () -> {
            close.run();
            return null;
          };
        },
        loop);
  }

  /** Runs work on this thread, and has its outcome delivered. A late result is closed. */
  public <T extends @Nullable Object> void complete(CompletableFuture<T> result, Supplier<T> work) {
    complete(result, work, null);
  }

  private <T extends @Nullable Object> void complete(
      CompletableFuture<T> result, Supplier<T> work, @Nullable Executor loop) {
    T value;
    try {
      value = work.get();
    } catch (Throwable e) {
      deliver(() -> result.completeExceptionally(e), loop);
      return;
    }
    deliver(
        () -> {
          if (!result.complete(value) && value instanceof AutoCloseable late) {
            keys.execute(() -> closeLate(late));
          }
        },
        loop);
  }

  public void fail(CompletableFuture<?> result, Throwable cause) {
    callbacks.execute(() -> result.completeExceptionally(cause));
  }

  // An executor is the application's code too.
  private void deliver(Runnable outcome, @Nullable Executor loop) {
    callbacks.execute(
        loop == null
            ? outcome
            : () -> {
              try {
                loop.execute(outcome);
              } catch (RejectedExecutionException shutDown) {
                outcome.run();
              }
            });
  }

  private static void closeLate(AutoCloseable late) {
    try {
      late.close();
    } catch (Exception refused) {
      // The janitor has logged it, and tries again.
    }
  }
}
