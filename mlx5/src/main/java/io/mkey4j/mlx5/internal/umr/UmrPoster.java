package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs the UMR requests of many threads on one queue.
 *
 * <p>The lock is held to post or to poll once, never to wait, and whoever polls completes every
 * thread's requests. After an error or a timeout the queue is reset, and each request that was in
 * flight is posted once more, which is harmless if it had run. A second failure closes the queue
 * for good: the caller must then destroy its key, whose state is unknown.
 */
public final class UmrPoster {
  private static final Duration TIMEOUT = Duration.ofSeconds(10);
  private static final long SPIN_NANOS = 50_000;
  private static final long PAUSE_NANOS = 20_000;

  private static final class Pending {
    volatile boolean done;
    @Nullable String failure;
  }

  private final UmrQueue queue;
  private final Duration timeout;
  private final Consumer<String> whenReset;
  private final Deque<Pending> inFlight = new ArrayDeque<>(2 * UmrQueue.DEPTH);
  private int firstError;
  private volatile @Nullable String whyClosed;

  UmrPoster(UmrQueue queue, Duration timeout, Consumer<String> whenReset) {
    this.queue = queue;
    this.timeout = timeout;
    this.whenReset = whenReset;
  }

  /**
   * Opens a queue on the PD.
   *
   * @param whenReset is told why a request is being posted again
   */
  public static UmrPoster open(Pd pd, Consumer<String> whenReset) {
    UmrQueue queue =
        pd instanceof UmrQueue.Source source ? source.openUmrQueue() : new NativeUmrQueue(pd);
    try {
      return new UmrPoster(queue, TIMEOUT, whenReset);
    } catch (Throwable e) {
      Teardown.undo(e, queue::close);
      throw e;
    }
  }

  /** Posts one request and waits for it. If it says false, {@link #whyClosed} has the reason. */
  public boolean run(Consumer<UmrQueue> post) {
    String failure = attempt(post);
    if (failure != null && whyClosed == null) {
      whenReset.accept(failure);
      failure = attempt(post);
    }
    if (failure != null) {
      close(failure);
    }
    return failure == null;
  }

  public @Nullable String whyClosed() {
    return whyClosed;
  }

  /** Fails whatever is in flight. If it throws, it may be called again. */
  public synchronized void close(String why) {
    if (whyClosed == null) {
      whyClosed = why;
    }
    try {
      queue.close();
    } finally {
      failAll(why);
    }
  }

  private @Nullable String attempt(Consumer<UmrQueue> post) {
    Pending pending = new Pending();
    boolean posted = false;
    long start = System.nanoTime();
    while (!pending.done) {
      long waited = System.nanoTime() - start;
      synchronized (this) {
        if (pending.done) {
          break;
        }
        if (whyClosed != null) {
          return whyClosed;
        }
        try {
          if (!posted && inFlight.size() < UmrQueue.DEPTH) {
            posted = true;
            inFlight.add(pending);
            post.accept(queue);
          }
          queue.poll(this::completed);
          if (firstError != 0) {
            reset("a UMR request completed with ibv_wc_status " + firstError);
          } else if (!pending.done && waited > timeout.toNanos()) {
            start = System.nanoTime();
            reset("a UMR request did not complete in " + timeout.toSeconds() + " s");
          }
        } catch (RdmaException e) {
          reset(String.valueOf(e.getMessage()));
        } catch (Throwable e) {
          // The caller is leaving, and nothing of its own may run after that.
          Teardown.undo(e, () -> reset("a UMR request was interrupted by an error"));
          throw e;
        }
      }
      if (!pending.done && waited > SPIN_NANOS) {
        LockSupport.parkNanos(PAUSE_NANOS);
      }
    }
    return pending.failure;
  }

  private void completed(int status) {
    if (firstError == 0 && status == 0) {
      inFlight.remove().done = true;
    } else if (firstError == 0) {
      firstError = status;
    }
  }

  private void reset(String why) {
    firstError = 0;
    try {
      queue.reset();
    } catch (Throwable e) {
      close(why + ", and then the queue pair could not be reset: " + e.getMessage());
    }
    failAll(why);
  }

  private void failAll(String why) {
    for (Pending pending; (pending = inFlight.poll()) != null; pending.done = true) {
      pending.failure = why;
    }
  }
}
