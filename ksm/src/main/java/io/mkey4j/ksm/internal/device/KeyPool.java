package io.mkey4j.ksm.internal.device;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import io.mkey4j.mlx5.internal.umr.UmrRequest;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.Executor;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keys that are created once, and then bound and invalidated by work requests.
 *
 * <p>A key keeps its index, so a revoked rkey stays dead only while its tag is not used again. Idle
 * keys take turns, and the pool grows when {@link ReuseGuard} has no tag for them. A key rejoins
 * them only after its invalidation has completed, and is destroyed if either of its requests fails.
 */
public final class KeyPool {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int MAX_IDLE = 4096;

  // The window has room for at most four keys to use up all of their tags.
  private static final int MAX_SKIPS = 8;

  private final Hca hca;
  private final ReuseGuard guard;
  private final UmrPoster poster;
  private final @Nullable PoolTrial trial;

  @GuardedBy("this")
  private final Deque<DevxKey> idle = new ArrayDeque<>(MAX_IDLE + 1);

  /** Nothing is made on the device before the first call of {@link #obstacle}. */
  KeyPool(Hca hca, ReuseGuard guard, boolean needsTrial) {
    this(hca, guard, needsTrial, hca.reruns(), System::nanoTime);
  }

  KeyPool(Hca hca, ReuseGuard guard, boolean needsTrial, Executor background, LongSupplier clock) {
    this.hca = hca;
    this.guard = guard;
    poster = UmrPoster.on(hca.pd(), background, clock);
    trial = needsTrial ? new PoolTrial(hca, poster, background, clock) : null;
  }

  /**
   * Why a pooled key cannot show the entry now; null if it can, as far as is known. The same cause
   * gives the same text. It waits only for the first attempt at the queue and at the trial.
   *
   * @param nested whether the entry names an indirect key
   */
  public @Nullable String obstacle(KeyLayout.Entry entry, Access access, boolean nested) {
    Capabilities card = hca.devx().capabilities();
    if (!card.bindableKeys()) {
      return "the device cannot bind indirect keys (umr_indirect_mkey_disabled)";
    } else if (entry.bytes() > KeyLayout.MAX_ENTRY_BYTES) {
      return "a pooled key covers at most 2 GiB";
    } else if (nested && card.maxIndirection() < 2) {
      return "a pooled key crosses chunks only where max_indirection is 2 or more";
    } else if (access.includes(Access.REMOTE_ATOMIC) && !card.atomicKeys()) {
      return "the device cannot bind the atomic right (umr_modify_atomic_disabled)";
    }
    String noQueue = poster.obstacle();
    return noQueue != null || trial == null ? noQueue : trial.obstacle();
  }

  /**
   * Takes a key and queues its bind, once {@link #obstacle} has found none. The caller must revoke
   * the result, whatever comes of the bind, before it releases the key that the entry names.
   *
   * @return null if a full device keeps giving keys whose tags are all spent
   */
  @Nullable Binding bind(KeyLayout.Entry entry, long iova, Access access) {
    for (int skips = Math.min(idleKeys(), MAX_SKIPS); skips > -MAX_SKIPS; skips--) {
      DevxKey reused = skips > 0 ? takeIdle() : null;
      DevxKey key = reused != null ? reused : hca.createFreeKey();
      try {
        int tag = guard.nextTag(key.value());
        if (tag != ReuseGuard.NO_TAG) {
          DevxKey tagged = new DevxKey((key.value() & ~0xff) | tag, key.handle());
          Binding binding = new Binding(tagged, entry, iova, access);
          poster.submit(binding.bind);
          return binding;
        }
      } catch (Throwable e) {
        Teardown.undo(e, () -> giveBack(key));
        throw e;
      }
      giveBack(key);
    }
    return null;
  }

  synchronized int idleKeys() {
    return idle.size();
  }

  /** Gives the idle keys back to the device, and says whether there were any. */
  public boolean trim() {
    boolean any = false;
    for (DevxKey key; (key = takeIdle()) != null; any = true) {
      try {
        guard.free(key);
      } catch (Throwable e) {
        putIdle(key);
        throw e;
      }
    }
    return any;
  }

  /** Releases the queue and the idle keys, once no key is bound. */
  void close() {
    Teardown.all(() -> poster.close("the domain is closed"), this::trim);
  }

  private void giveBack(DevxKey key) {
    if (!putIdle(key)) {
      guard.free(key);
    }
  }

  private synchronized @Nullable DevxKey takeIdle() {
    return idle.poll();
  }

  private synchronized boolean putIdle(DevxKey key) {
    return idle.size() < MAX_IDLE && idle.add(key);
  }

  /** One use of a key. It lets go of the key for good, so that it cannot revoke the next holder. */
  public final class Binding {
    private final DevxKey key;
    private final UmrRequest bind;
    private final UmrRequest invalidation;
    // What revoking waits for; null before it begins.
    private volatile @Nullable UmrRequest last;

    private boolean released;

    private Binding(DevxKey key, KeyLayout.Entry entry, long iova, Access access) {
      this.key = key;
      boolean setsAtomic = hca.devx().capabilities().atomicKeys();
      bind = UmrRequest.bind(key.value(), entry, iova, access, setsAtomic);
      invalidation = UmrRequest.invalidate(key.value());
    }

    /** The key, as lkey and rkey. It works only once {@link #await} has given null. */
    public int value() {
      return key.value();
    }

    /** Posts all that is queued and waits: null once bound, or else why it failed. Idempotent. */
    public @Nullable String await() {
      return poster.await(bind);
    }

    /** Queues the invalidation without waiting, so that many share one doorbell. Idempotent. */
    public void beginRevoke() {
      lastRequest();
    }

    /**
     * Waits until the key is dead, however far the bind got. One thread at a time; idempotent, and
     * it may be repeated if it throws.
     */
    public void revoke() {
      String failure = poster.await(lastRequest());
      release(failure == null && !bind.hasFailed());
      // Of a failed bind the caller has been told.
      if (failure != null && !bind.hasFailed() && hca.isNews("destroyed: " + failure)) {
        LOG.warn(
            "on {} a pooled key was destroyed in place of being invalidated, because {}",
            hca.name(),
            failure);
      }
    }

    private UmrRequest lastRequest() {
      UmrRequest known = last;
      return known != null ? known : queueInvalidation();
    }

    private synchronized UmrRequest queueInvalidation() {
      if (last == null) {
        if (bind.hasFailed()) {
          // The key is destroyed in any case.
          last = bind;
        } else {
          poster.submit(invalidation);
          last = invalidation;
        }
      }
      return last;
    }

    private void release(boolean reusable) {
      if (!released) {
        guard.revoke(key.value());
        if (reusable) {
          giveBack(key);
        } else {
          guard.free(key);
        }
        released = true;
      }
    }
  }
}
