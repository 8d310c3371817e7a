package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.Waits;
import io.mkey4j.mlx5.internal.umr.UmrRequest;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One use of a pooled key. Its owner must revoke it, whatever comes of the bind, before the key
 * that its entry names is released. It then lets go of the key for good, so that a late call cannot
 * revoke the next holder.
 */
public final class KeyBinding {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  // Listing a wait would cost a tenth of a usual one.
  private static final long UNLISTED_NANOS = 200_000;

  private enum State {
    NEW,
    BINDING,
    INVALIDATING,
    NOT_BOUND
  }

  private final Hca hca;
  private final KeyQueue queue;
  private final PooledKey key;
  private volatile State state = State.NEW;
  private boolean released;

  KeyBinding(Hca hca, KeyQueue queue, PooledKey key) {
    this.hca = hca;
    this.queue = queue;
    this.key = key;
  }

  /** The key, as lkey and rkey, from when {@link #await} has given null until it is revoked. */
  public int value() {
    return key.value();
  }

  /** Its start, for as long. */
  public long iova() {
    return key.bind.iova();
  }

  /** Queues the bind without waiting, unless revoking has begun. Idempotent. */
  public void submit() {
    if (state == State.NEW) {
      synchronized (this) {
        if (state == State.NEW) {
          queue.poster.submit(key.bind);
          state = State.BINDING;
        }
      }
    }
  }

  /** As {@link UmrPoster#holdDoorbell}. */
  public void holdDoorbell() {
    queue.poster.holdDoorbell();
  }

  /** Posts all that is queued and waits: null once bound, or else why it failed. Idempotent. */
  public @Nullable String await() {
    submit();
    return state == State.NOT_BOUND
        ? "it was revoked first"
        : await(key.bind, "the bind of a pooled key");
  }

  /** As {@link UmrPoster#endsWithin}, for the latest request. After a revoke that means nothing. */
  public boolean endsWithin(long nanos) {
    State seen = state;
    return seen == State.NOT_BOUND
        || queue.poster.endsWithin(seen == State.INVALIDATING ? key.invalidation : key.bind, nanos);
  }

  /** As {@link UmrPoster#isDraining}. */
  public boolean isQueueDraining() {
    return queue.poster.isDraining();
  }

  /** Whether, once that has ended, neither it nor a revoke needs firmware. */
  public boolean needsNoFirmware() {
    return !key.bind.hasFailed() && !key.invalidation.hasFailed() && queue.hasRoom();
  }

  /** How long the bind took, once {@link #await} has given null. */
  public long bindNanos() {
    return key.bind.nanos();
  }

  /** Queues the invalidation without waiting, so that many share one doorbell. Idempotent. */
  public void beginRevoke() {
    if (state == State.NEW || state == State.BINDING) {
      queueInvalidation();
    }
  }

  /**
   * Waits until the key is dead, however far the bind got, and gives the time that the card took.
   * One thread at a time; idempotent, and it may be repeated if it throws.
   */
  public long revoke() {
    if (released) {
      return 0;
    }
    beginRevoke();
    if (state == State.NOT_BOUND) {
      release(true);
      return 0;
    }
    boolean invalidates = state == State.INVALIDATING;
    String failure =
        invalidates ? await(key.invalidation, "the invalidation of a pooled key") : null;
    boolean bound = !key.bind.hasFailed();
    long nanos = bound && failure == null ? key.invalidation.nanos() : 0;
    key.revoked();
    release(bound && failure == null);
    // Of a failed bind the caller has been told.
    if (bound && failure != null && hca.isNews("destroyed: " + failure)) {
      LOG.warn(
          "on {} a pooled key was destroyed in place of being invalidated, because {}",
          hca.name(),
          failure);
    }
    return nanos;
  }

  private @Nullable String await(UmrRequest request, String what) {
    if (queue.poster.endsWithin(request, UNLISTED_NANOS)) {
      return queue.poster.await(request);
    }
    try (Waits.Wait wait = hca.waits().begin(Waits.Kind.KEY, what, 0)) {
      return queue.poster.await(request);
    }
  }

  // A key whose bind has failed is destroyed in any case.
  private synchronized void queueInvalidation() {
    if (state == State.NEW) {
      state = State.NOT_BOUND;
    } else if (state == State.BINDING && !key.bind.hasFailed()) {
      queue.poster.submit(key.invalidation.invalidate(key.value()));
      state = State.INVALIDATING;
    }
  }

  private void release(boolean reusable) {
    if (reusable) {
      queue.giveBack(key);
    } else {
      key.destroy();
    }
    released = true;
  }
}
