package io.mkey4j.mlx5.internal.umr;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs the UMR requests of many threads on one queue, in the order in which they were submitted.
 *
 * <p>Whoever waits posts all that is queued, as far as there is room, and completes every thread's
 * requests. The lock is held to post, poll once or reset, never to wait or to connect. Submitting
 * takes no lock, so an event loop may do it.
 *
 * <p>A request that the card refuses fails alone: the queue is reset, and those flushed behind it
 * are posted again, as in Linux (hw/mlx5/umr.c, mlx5r_umr_post_send_wait). Any other failure, or a
 * few refusals in a row, closes the queue and fails every request, until {@link #obstacle} has a
 * new one opened after a pause. A failed request never runs later, but the state of its key is
 * unknown.
 */
public final class UmrPoster {
  private static final int TIMEOUT_SECONDS = 10;
  private static final long SPIN_NANOS = 5_000;
  // A park lasts at least the kernel's timer slack of 50 µs, so it suits only a long wait.
  private static final long YIELD_NANOS = 50_000;
  private static final long LONGEST_PARK_NANOS = 1_000_000;

  // A loop asks for its next key sooner than this, unless its turn is over.
  private static final long HOLD_NANOS = 5_000;
  private static final long LONGEST_HOLD_NANOS = 200_000;

  // A reset costs more firmware commands than the key that it saves.
  private static final int MAX_REFUSALS_IN_A_ROW = 3;

  private final Supplier<UmrQueue> opener;
  private final LongSupplier clock;
  private final Lock lock = new ReentrantLock();
  private final Backoff backoff;
  private final Attempts openings;
  private final IntConsumer onCompletion = this::completed;
  private @Nullable UmrQueue queue;
  // Null exactly while there is a queue.
  private volatile @Nullable String whyNoQueue = "the queue pair of pooled keys is not open yet";
  private volatile boolean closed;

  // Newest first, until a waiter moves them to the list below.
  private final AtomicReference<@Nullable UmrRequest> submitted = new AtomicReference<>();
  private final AtomicBoolean hasPoller = new AtomicBoolean();
  private volatile long heldUntil;
  private volatile long completedAt;

  // One list: first the requests in flight, then from `unposted` on the others.
  private volatile @Nullable UmrRequest oldest;
  private @Nullable UmrRequest unposted;
  private @Nullable UmrRequest newest;
  private int inFlight;

  private int succeeded;
  private int firstError;
  private int refusalsInARow;
  private boolean stalled;
  private long stalledSince;

  UmrPoster(Supplier<UmrQueue> opener, Executor background, LongSupplier clock) {
    this.openings = new Attempts(this::isDue, this::open, background);
    this.opener = opener;
    this.clock = clock;
    this.backoff = new Backoff(clock);
    this.heldUntil = clock.getAsLong();
  }

  /**
   * A poster whose queue is not open yet. {@code clock} is like {@link System#nanoTime}.
   *
   * @param background opens every queue but the first, since connecting may take seconds
   * @param notDirect null to post through libmlx5. Otherwise it is told why that is done after all
   */
  public static UmrPoster on(
      Pd pd, Executor background, LongSupplier clock, @Nullable Consumer<String> notDirect) {
    return new UmrPoster(
        () ->
            pd instanceof UmrQueue.Source source
                ? source.openUmrQueue()
                : LoopbackPairs.openQueue((VerbsPd) pd, notDirect),
        background,
        clock);
  }

  /** Why requests would fail now, or null. It waits only for the first attempt at a queue. */
  public @Nullable String obstacle() {
    openings.startIfDue();
    return whyNoQueue;
  }

  /** Queues a request, which is posted once anybody waits. */
  public void submit(UmrRequest request) {
    UmrRequest before;
    do {
      before = submitted.get();
      request.next = before;
    } while (!submitted.compareAndSet(before, request));
  }

  /** Puts the next doorbell off for a moment, since the caller may be about to submit more. */
  public void holdDoorbell() {
    heldUntil = clock.getAsLong() + HOLD_NANOS;
  }

  /** Whether any request has yet to end. */
  public boolean isBusy() {
    return submitted.get() != null || oldest != null;
  }

  /** Whether the card has completed a request so recently that polling is better than sleeping. */
  public boolean isDraining() {
    return clock.getAsLong() - completedAt <= YIELD_NANOS;
  }

  /** Waits for a submitted request: null if it has run, or else why it failed. Idempotent. */
  public @Nullable String await(UmrRequest request) {
    if (!request.done) {
      waitFor(request, Long.MAX_VALUE);
    }
    return request.failure;
  }

  /**
   * The same for a while at most, and says whether the request has ended. With 0 it posts and polls
   * once, never sleeps, and leaves a refusal to the next waiter.
   */
  public boolean endsWithin(UmrRequest request, long nanos) {
    return request.done
        || (nanos == 0
            ? advance(request, clock.getAsLong(), false, false)
            : waitFor(request, nanos));
  }

  @SuppressWarnings("ThreadPriorityCheck") // The wait does not depend on the yield.
  private boolean waitFor(UmrRequest request, long nanos) {
    long start = clock.getAsLong();
    boolean polls = false;
    try {
      for (long now = start; now - start <= nanos; now = clock.getAsLong()) {
        // Whoever takes over from an event loop has no reason to spin again.
        long waited = Math.max(now - start, request.isPosted ? now - request.postedAt : 0);
        boolean held = now - heldUntil < 0 && waited < LONGEST_HOLD_NANOS;
        if (advance(request, now, held, true)) {
          return true;
        }
        // One thread stays awake for all, as long as the card keeps completing requests.
        polls = polls || (waited > YIELD_NANOS && hasPoller.compareAndSet(false, true));
        if (waited > YIELD_NANOS && !(polls && isDraining())) {
          LockSupport.parkNanos(Math.min(waited / 2, LONGEST_PARK_NANOS));
        } else if (held || waited > SPIN_NANOS) {
          Thread.yield();
        }
      }
      return false;
    } finally {
      if (polls) {
        hasPoller.set(false);
      }
    }
  }

  /** Fails every request, now and later. The first reason stays. Idempotent. */
  public void close(String why) {
    locked(
        () -> {
          if (!closed) {
            whyNoQueue = why;
            closed = true;
            dropQueue(why);
          }
        });
  }

  private boolean isDue() {
    return whyNoQueue != null && !closed && !backoff.isPausing();
  }

  private void open() {
    try {
      UmrQueue opened = opener.get();
      locked(() -> adopt(opened));
    } catch (RdmaException e) {
      locked(() -> failedToOpen(e));
    }
  }

  private void locked(Runnable step) {
    lock.lock();
    try {
      step.run();
    } finally {
      lock.unlock();
    }
  }

  private void adopt(UmrQueue opened) {
    if (closed) {
      opened.close();
    } else {
      queue = opened;
      whyNoQueue = null;
    }
  }

  private void failedToOpen(RdmaException cause) {
    if (!closed) {
      backoff.failed();
      whyNoQueue = "there is no queue pair to bind pooled keys: " + cause.getMessage();
    }
  }

  /** Posts and polls once unless another thread does, and says whether the request has ended. */
  private boolean advance(UmrRequest awaited, long now, boolean held, boolean mayRecover) {
    if (awaited.done || !lock.tryLock()) {
      return awaited.done;
    }
    try {
      if (!held) {
        takeSubmitted();
      }
      if (queue == null) {
        endAll(requireNonNull(whyNoQueue));
      } else {
        postAndPoll(queue, now, mayRecover);
      }
    } catch (RdmaException e) {
      pause("the queue pair of pooled keys failed: " + e.getMessage());
    } catch (Throwable e) {
      // What has been posted is no longer known.
      Teardown.undo(e, () -> pause("a UMR request was interrupted by an error"));
      throw e;
    } finally {
      lock.unlock();
    }
    return awaited.done;
  }

  private void postAndPoll(UmrQueue open, long now, boolean mayRecover) {
    if (firstError == 0) {
      post(open, now);
      if (inFlight > 0) {
        open.poll(onCompletion);
      }
    }
    boolean waiting = succeeded == 0 && inFlight > 0;
    endSucceeded();
    if (firstError != 0 && mayRecover) {
      recover(open);
    } else if (!waiting) {
      stalled = false;
    } else if (mayRecover) {
      checkTimeout(now);
    }
  }

  private void takeSubmitted() {
    if (submitted.get() == null) {
      return;
    }
    UmrRequest last = submitted.getAndSet(null);
    UmrRequest first = null;
    for (UmrRequest request = last; request != null; ) {
      UmrRequest older = request.next;
      request.next = first;
      first = request;
      request = older;
    }
    if (newest == null) {
      oldest = first;
    } else {
      newest.next = first;
    }
    newest = last;
    if (unposted == null) {
      unposted = first;
    }
  }

  private void post(UmrQueue open, long now) {
    int count = 0;
    UmrRequest request = unposted;
    for (; request != null && inFlight + count < UmrQueue.DEPTH; request = request.next) {
      request.postedAt = now;
      request.isPosted = true;
      UmrEncoder.encode(request, open.number(), open.slots(), count++ * UmrQueue.SLOT_SIZE);
    }
    if (count > 0) {
      open.post(count);
      inFlight += count;
      unposted = request;
    }
  }

  private void completed(int status) {
    if (firstError == 0) {
      firstError = status;
      succeeded += status == QueueAbi.WC_SUCCESS ? 1 : 0;
    }
  }

  private void endSucceeded() {
    if (succeeded > 0) {
      refusalsInARow = 0;
      backoff.succeeded();
      long now = clock.getAsLong();
      completedAt = now;
      for (; succeeded > 0; succeeded--) {
        inFlight--;
        requireNonNull(oldest).endedAt = now;
        endOldest(null);
      }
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
      endAll(why);
    }
  }

  private void endAll(String why) {
    takeSubmitted();
    while (oldest != null) {
      endOldest(why);
    }
    refusalsInARow = 0;
    rewind();
  }

  private void rewind() {
    unposted = oldest;
    inFlight = 0;
    succeeded = 0;
    firstError = 0;
    stalled = false;
  }

  private void endOldest(@Nullable String failure) {
    UmrRequest request = requireNonNull(oldest);
    oldest = request.next;
    if (request.next == null) {
      newest = null;
    }
    request.next = null;
    request.failure = failure;
    request.done = true;
  }
}
