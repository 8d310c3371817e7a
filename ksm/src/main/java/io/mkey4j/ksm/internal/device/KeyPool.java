package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keys that are created once, and then bound and invalidated by work requests.
 *
 * <p>A key keeps its index, so a revoked rkey stays dead only while its tag is not used again. Idle
 * keys take turns, and the pool grows when {@link ReuseGuard} has no tag for them. A key rejoins
 * them only after its invalidation has completed, and is destroyed if that fails. The monitor
 * guards the idle keys and the opening of the queue, which waits for the first grant.
 */
public final class KeyPool {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int MAX_IDLE = 4096;

  // The window has room for at most four keys to use up all of their tags.
  private static final int MAX_SKIPS = 8;

  private final Hca hca;
  private final ReuseGuard guard;
  private final Deque<DevxKey> idle = new ArrayDeque<>(MAX_IDLE + 1);
  private final Set<String> warnings = ConcurrentHashMap.newKeySet();
  private @Nullable UmrPoster poster;
  private @Nullable String whyNoQueue;

  KeyPool(Hca hca, ReuseGuard guard) {
    this.hca = hca;
    this.guard = guard;
  }

  /**
   * Why a pooled key cannot show the entry from {@code iova}; null if it can, as far as is known.
   */
  public @Nullable String obstacle(KeyLayout.Entry entry, long iova, boolean nested) {
    if (entry.bytes() > KeyLayout.MAX_ENTRY_BYTES) {
      return "a pooled key covers at most 2 GiB";
    } else if (iova != 0 && iova != entry.address()) {
      return "a pooled key starts at the memory's own iova or at 0";
    } else if (nested && hca.devx().capabilities().maxIndirection() < 2) {
      return "a pooled key crosses chunks only where max_indirection is 2 or more";
    }
    return whyUnusable();
  }

  /** Logs, once for each obstacle, that firmware creates a key instead. */
  public void fellBack(String obstacle) {
    if (warnings.add(obstacle)) {
      LOG.warn(
          "on {} a grant's key is created by firmware, although ksm.grants is pooled, because {}",
          hca.name(),
          obstacle);
    }
  }

  /**
   * A key that shows the entry, once {@link #obstacle} has found none. It is null if the queue
   * fails, which is then the obstacle. Destroying it revokes it, and may be repeated if that
   * throws.
   */
  @Nullable DevxKey bind(KeyLayout.Entry entry, long iova, Access access) {
    Binding binding = new Binding();
    try {
      DevxKey key = binding.choose();
      if (poster()
          .run(
              queue ->
                  queue.postBind(
                      key.value(),
                      entry.lkey(),
                      entry.address(),
                      entry.bytes(),
                      access,
                      iova == 0))) {
        return new DevxKey(key.value(), binding);
      }
    } catch (Throwable e) {
      Teardown.undo(e, binding::destroy);
      throw e;
    }
    binding.destroy();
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
    UmrPoster opened;
    synchronized (this) {
      opened = poster;
    }
    if (opened != null) {
      Teardown.all(() -> opened.close("the domain is closed"), this::trim);
    }
  }

  private synchronized @Nullable String whyUnusable() {
    if (poster == null && whyNoQueue == null) {
      try {
        poster =
            UmrPoster.open(
                hca.pd(),
                why ->
                    LOG.warn(
                        "on {} the queue pair of pooled keys was reset, because {}",
                        hca.name(),
                        why));
      } catch (RdmaException e) {
        whyNoQueue = "there is no queue pair to bind pooled keys: " + e.getMessage();
      }
    }
    return poster == null ? whyNoQueue : poster.whyClosed();
  }

  private synchronized UmrPoster poster() {
    return requireNonNull(poster);
  }

  private synchronized @Nullable DevxKey takeIdle() {
    return idle.poll();
  }

  private synchronized boolean putIdle(DevxKey key) {
    return idle.size() < MAX_IDLE && idle.add(key);
  }

  /** One use of a key. It lets go of the key for good, so that it cannot revoke the next holder. */
  private final class Binding implements DevxChannel.Handle {
    private @Nullable DevxKey key;
    private boolean posted;

    /** Takes a key, with the value that it is to have. */
    DevxKey choose() {
      for (int skips = Math.min(idleKeys(), MAX_SKIPS); ; skips--) {
        key = skips > 0 ? takeIdle() : null;
        if (key == null) {
          key = hca.createFreeKey();
        }
        int tag = guard.nextTag(key.value());
        if (tag != ReuseGuard.NO_TAG) {
          key = new DevxKey((key.value() & ~0xff) | tag, key.handle());
          posted = true;
          return key;
        }
        destroy();
      }
    }

    @Override
    public void destroy() {
      DevxKey held = key;
      if (held == null) {
        return;
      }
      boolean free = !posted || poster().run(queue -> queue.postInvalidate(held.value()));
      if (posted) {
        guard.revoke(held.value());
      }
      if (!free || !putIdle(held)) {
        guard.free(held);
      }
      key = null;
    }
  }
}
