package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.device.KeyBinding;
import io.mkey4j.ksm.internal.lifecycle.AsyncCalls;
import io.mkey4j.verbs.RemoteKey;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import org.jspecify.annotations.Nullable;

/**
 * Finishes a call whose request for a pooled key is queued. While the card is prompt, one thread
 * posts, polls and completes the future between its other tasks: the caller's loop, or else a
 * callback thread. Whatever would have to wait goes to the threads that may.
 */
abstract class KeyCompletion<T extends @Nullable Object> implements Runnable {
  // A card that completes nothing for longer is busy, and polling it costs more than a hand-over.
  private static final long PROMPT_NANOS = 50_000;
  // Far longer than a full queue takes, since calls that are handed on together slow the next ones,
  // which are then handed on too.
  private static final long DRAINING_NANOS = 10_000_000;

  final KeyBinding binding;
  private final CompletableFuture<T> result = new CompletableFuture<>();
  private final AsyncCalls async;
  private final @Nullable Executor loop;
  private boolean polled;
  private long firstPolledAt;

  /** Of {@link Lease#remoteAsync}. */
  static final class Remote extends KeyCompletion<RemoteKey> {
    private final LeaseKeys keys;

    Remote(LeaseKeys keys, KeyBinding binding, @Nullable Executor loop) {
      super(binding, keys.context().async(), loop);
      this.keys = keys;
    }

    @Override
    void submit() {
      binding.submit();
    }

    @Override
    RemoteKey finish() {
      return keys.remote(null);
    }
  }

  /** Of {@link Lease#closeAsync}. */
  static final class Close extends KeyCompletion<@Nullable Void> {
    private final Lease lease;
    private final Backing backing;
    private final LeaseKeys keys;

    Close(
        Lease lease, Backing backing, LeaseKeys keys, KeyBinding binding, @Nullable Executor loop) {
      super(binding, keys.context().async(), loop);
      this.lease = lease;
      this.backing = backing;
      this.keys = keys;
    }

    @Override
    void submit() {
      binding.beginRevoke();
    }

    @Override
    boolean finishesAtOnce() {
      return super.finishesAtOnce() && keys.isDue() && backing.givesBackAtOnce();
    }

    @Override
    @SuppressWarnings("NullAway") // It misses that the type argument is nullable.
    @Nullable Void finish() {
      lease.close();
      return null;
    }
  }

  KeyCompletion(KeyBinding binding, AsyncCalls async, @Nullable Executor loop) {
    this.binding = binding;
    this.async = async;
    this.loop = loop;
  }

  abstract void submit();

  /** The rest of the call. */
  abstract T finish();

  /** Whether that would not wait, once the request has ended. */
  boolean finishesAtOnce() {
    return binding.needsNoFirmware();
  }

  final CompletableFuture<T> start() {
    if (loop == null) {
      binding.holdDoorbell();
    }
    submit();
    pollLater();
    return result;
  }

  @Override
  public final void run() {
    try {
      boolean ended = binding.endsWithin(loop == null && !polled ? PROMPT_NANOS : 0);
      if (ended && finishesAtOnce()) {
        result.complete(finish());
      } else if (!ended && isStillPrompt()) {
        pollLater();
      } else {
        handOn();
      }
    } catch (Throwable e) {
      result.completeExceptionally(e);
    }
  }

  private boolean isStillPrompt() {
    long now = System.nanoTime();
    firstPolledAt = polled ? firstPolledAt : now;
    polled = true;
    return now - firstPolledAt < (binding.isQueueDraining() ? DRAINING_NANOS : PROMPT_NANOS);
  }

  private void pollLater() {
    try {
      (loop == null ? async.callbacks() : loop).execute(this);
    } catch (RejectedExecutionException shutDown) {
      handOn();
    }
  }

  private void handOn() {
    async.finish(result, this::finish, loop);
  }
}
