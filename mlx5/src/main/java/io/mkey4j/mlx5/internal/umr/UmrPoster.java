package io.mkey4j.mlx5.internal.umr;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs the UMR requests of many threads on one queue, in the order in which they were submitted.
 *
 * <p>Whoever waits posts all that is queued, as far as there is room, and completes every thread's
 * requests. The monitor is held to post, poll once or reset, never to wait or to connect.
 *
 * <p>A request that the card refuses fails alone: the queue is reset, and those flushed behind it
 * are posted again, as in Linux (hw/mlx5/umr.c, mlx5r_umr_post_send_wait). Any other failure, or a
 * few refusals in a row, closes the queue and fails every request, until {@link #obstacle} has a
 * new one opened after a pause. A failed request never runs later, but the state of its key is
 * unknown.
 */
public final class UmrPoster {
  private static final int TIMEOUT_SECONDS = 10;
  private static final long SPIN_NANOS = 50_000;
  // A park lasts at least the kernel's timer slack of 50 µs, so it suits only a long wait.
  private static final long YIELD_NANOS = 2_000_000;
  private static final long PARK_NANOS = 20_000;

  // A reset costs more firmware commands than the key that it saves.
  private static final int MAX_REFUSALS_IN_A_ROW = 3;

  private final Supplier<UmrQueue> opener;
  private final LongSupplier clock;
  private final Backoff backoff;
  private final Attempts openings;
  private final IntConsumer onCompletion = this::completed;
  private @Nullable UmrQueue queue;
  // Null exactly while there is a queue.
  private volatile @Nullable String whyNoQueue = "the queue pair of pooled keys is not open yet";
  private volatile boolean closed;

  // One list: first the requests in flight, then from `unposted` on the others.
  private @Nullable UmrRequest oldest;
  private @Nullable UmrRequest unposted;
  private @Nullable UmrRequest newest;
  private int inFlight;

  private int firstError;
  private int refusalsInARow;
  private boolean stalled;
  private long stalledSince;

  UmrPoster(Supplier<UmrQueue> opener, Executor background, LongSupplier clock) {
    this.openings = new Attempts(this::isDue, this::open, background);
    this.opener = opener;
    this.clock = clock;
    this.backoff = new Backoff(clock);
  }

  /**
   * A poster whose queue is not open yet. {@code clock} is like {@link System#nanoTime}.
   *
   * @param background opens every queue but the first, since connecting may take seconds
   */
  public static UmrPoster on(Pd pd, Executor background, LongSupplier clock) {
    return new UmrPoster(
        () ->
            pd instanceof UmrQueue.Source source
                ? source.openUmrQueue()
                : NativeUmrQueue.open((VerbsPd) pd),
        background,
        clock);
  }

  /** Why requests would fail now, or null. It waits only for the first attempt at a queue. */
  public @Nullable String obstacle() {
    openings.startIfDue();
    return whyNoQueue;
  }

  /** Queues a request, which is posted once anybody waits. Without a queue it fails at once. */
  public synchronized void submit(UmrRequest request) {
    if (queue == null) {
      request.failure = whyNoQueue;
      request.done = true;
      return;
    }
    if (newest == null) {
      oldest = request;
    } else {
      newest.next = request;
    }
    newest = request;
    if (unposted == null) {
      unposted = request;
    }
  }

  /** Waits for a submitted request: null if it has run, or else why it failed. Idempotent. */
  @SuppressWarnings("ThreadPriorityCheck") // The wait does not depend on the yield.
  public @Nullable String await(UmrRequest request) {
    if (!request.done) {
      long start = clock.getAsLong();
      for (long now = start; !advance(request, now); now = clock.getAsLong()) {
        if (now - start > YIELD_NANOS) {
          LockSupport.parkNanos(PARK_NANOS);
        } else if (now - start > SPIN_NANOS) {
          Thread.yield();
        }
      }
    }
    return request.failure;
  }

  /** Fails every request, now and later. The first reason stays. Idempotent. */
  public synchronized void close(String why) {
    if (!closed) {
      whyNoQueue = why;
      closed = true;
      dropQueue(why);
    }
  }

  private boolean isDue() {
    return whyNoQueue != null && !closed && !backoff.isPausing();
  }

  private void open() {
    try {
      adopt(opener.get());
    } catch (RdmaException e) {
      failedToOpen(e);
    }
  }

  private synchronized void adopt(UmrQueue opened) {
    if (closed) {
      opened.close();
    } else {
      queue = opened;
      whyNoQueue = null;
    }
  }

  private synchronized void failedToOpen(RdmaException cause) {
    if (!closed) {
      backoff.failed();
      whyNoQueue = "there is no queue pair to bind pooled keys: " + cause.getMessage();
    }
  }

  /** Posts and polls once, and says whether the request has ended. */
  private synchronized boolean advance(UmrRequest awaited, long now) {
    if (awaited.done) {
      return true;
    }
    UmrQueue open = requireNonNull(queue);
    try {
      post(open);
      int before = inFlight;
      open.poll(onCompletion);
      if (firstError != 0) {
        recover(open);
      } else if (inFlight < before) {
        stalled = false;
      } else {
        checkTimeout(now);
      }
    } catch (RdmaException e) {
      pause("the queue pair of pooled keys failed: " + e.getMessage());
    } catch (Throwable e) {
      // What has been posted is no longer known.
      Teardown.undo(e, () -> pause("a UMR request was interrupted by an error"));
      throw e;
    }
    return awaited.done;
  }

  private void post(UmrQueue open) {
    int count = 0;
    UmrRequest request = unposted;
    for (; request != null && inFlight + count < UmrQueue.DEPTH; request = request.next) {
      UmrEncoder.encode(request, open.number(), open.slots(), count++ * UmrQueue.SLOT_SIZE);
    }
    if (count > 0) {
      open.post(count);
      inFlight += count;
      unposted = request;
    }
  }

  private void completed(int status) {
    if (firstError != 0) {
      return;
    }
    firstError = status;
    if (status == QueueAbi.WC_SUCCESS) {
      inFlight--;
      refusalsInARow = 0;
      backoff.succeeded();
      endOldest(null);
    }
  }

  private void recover(UmrQueue open) {
    String why = "a UMR request completed with ibv_wc_status " + firstError;
    // These two tell of the queue pair or its link, and nothing of the request.
    if (firstError == QueueAbi.WC_WR_FLUSH_ERR || firstError == QueueAbi.WC_RETRY_EXC_ERR) {
      pause(why);
      return;
    }
    requireNonNull(oldest).refused = true;
    endOldest(why);
    if (++refusalsInARow == MAX_REFUSALS_IN_A_ROW) {
      pause(why);
    } else {
      open.reset();
      rewind();
    }
  }

  // The time is from before the poll, so that a pause of this thread is not held against the card.
  private void checkTimeout(long beforePoll) {
    if (!stalled) {
      stalled = true;
      stalledSince = clock.getAsLong();
    } else if (beforePoll - stalledSince > TimeUnit.SECONDS.toNanos(TIMEOUT_SECONDS)) {
      pause("a UMR request did not complete in " + TIMEOUT_SECONDS + " s");
    }
  }

  private void pause(String why) {
    if (queue != null) {
      backoff.failed();
      whyNoQueue = why;
      dropQueue(why);
    }
  }

  // The queue goes first, so that no request is reported while the card may still run it.
  private void dropQueue(String why) {
    UmrQueue open = queue;
    queue = null;
    try {
      if (open != null) {
        open.close();
      }
    } finally {
      while (oldest != null) {
        endOldest(why);
      }
      refusalsInARow = 0;
      rewind();
    }
  }

  private void rewind() {
    unposted = oldest;
    inFlight = 0;
    firstError = 0;
    stalled = false;
  }

  private void endOldest(@Nullable String failure) {
    UmrRequest request = requireNonNull(oldest);
    oldest = request.next;
    if (oldest == null) {
      newest = null;
    }
    request.next = null;
    request.failure = failure;
    request.done = true;
  }
}
