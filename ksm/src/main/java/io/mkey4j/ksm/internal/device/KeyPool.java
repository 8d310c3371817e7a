package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.util.Stripes;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Keys that are created once, and then bound and invalidated by work requests.
 *
 * <p>Idle keys take turns, and the pool grows when they have no clean tag. A key rejoins them only
 * after its invalidation has completed, and is destroyed if either of its requests fails.
 *
 * <p>All threads start on one queue. A thread that finds another's requests on its queue moves to
 * one of its own, which is opened in the background.
 */
public final class KeyPool {
  // The window has room for at most five keys to use up their tags.
  private static final int MAX_SKIPS = 8;
  private static final int MAX_QUEUES =
      Math.min(Math.max(2, Runtime.getRuntime().availableProcessors()), 16);
  // Under a smaller limit, the rings of more queues would take room that buffers need.
  private static final long MEMLOCK_FOR_MORE_QUEUES = 64 << 20;

  private final Hca hca;
  private final ReuseGuard guard;
  private final Executor background;
  private final LongSupplier clock;
  private final KeyQueue first;
  private final List<KeyQueue> queues = new CopyOnWriteArrayList<>();
  private final AtomicReferenceArray<KeyQueue> byStripe = new AtomicReferenceArray<>(Stripes.COUNT);
  private final AtomicBoolean opening = new AtomicBoolean();
  private final AtomicInteger moves = new AtomicInteger();
  private final @Nullable PoolTrial trial;
  private volatile boolean hasWorked;

  /** Nothing is made on the device before the first call of {@link #obstacle}. */
  KeyPool(Hca hca, ReuseGuard guard, boolean needsTrial) {
    this(hca, guard, needsTrial, hca.reruns(), System::nanoTime);
  }

  KeyPool(Hca hca, ReuseGuard guard, boolean needsTrial, Executor background, LongSupplier clock) {
    this.hca = hca;
    this.guard = guard;
    this.background = background;
    this.clock = clock;
    first = new KeyQueue(newPoster());
    queues.add(first);
    for (int stripe = 0; stripe < Stripes.COUNT; stripe++) {
      byStripe.set(stripe, first);
    }
    trial = needsTrial ? new PoolTrial(hca, first.poster, background, clock) : null;
  }

  /** Whether {@link #obstacle} has once found none, so that it no longer waits. */
  public boolean hasWorked() {
    return hasWorked;
  }

  /**
   * Why a pooled key cannot show so many bytes now; null if it can, as far as is known. The same
   * cause gives the same text. It waits only for the first attempt at the queue and at the trial.
   *
   * @param nested whether the entry names an indirect key
   */
  public @Nullable String obstacle(long bytes, Access access, boolean nested) {
    Capabilities card = hca.devx().capabilities();
    if (!card.bindableKeys()) {
      return "the device cannot bind indirect keys (umr_indirect_mkey_disabled)";
    } else if (bytes > KeyLayout.MAX_ENTRY_BYTES) {
      return "a pooled key covers at most 2 GiB";
    } else if (nested && card.maxIndirection() < 2) {
      return "a pooled key crosses chunks only where max_indirection is 2 or more";
    } else if (access.includes(Access.REMOTE_ATOMIC) && !card.atomicKeys()) {
      return "the device cannot bind the atomic right (umr_modify_atomic_disabled)";
    }
    String noQueue = first.poster.obstacle();
    String obstacle = noQueue != null || trial == null ? noQueue : trial.obstacle();
    if (obstacle == null && !hasWorked) {
      hasWorked = true;
    }
    return obstacle;
  }

  /**
   * Takes a key and prepares its bind, once {@link #obstacle} has found none.
   *
   * @param mayCreate whether it may wait for firmware to create a key
   * @return null if no key has a clean tag
   */
  @Nullable KeyBinding bind(KeyLayout.Entry entry, long iova, Access access, boolean mayCreate) {
    KeyQueue queue = queueOfThisThread();
    PooledKey key = queue.takeRetagged(MAX_SKIPS);
    for (int left = MAX_SKIPS; key == null && mayCreate && left > 0; left--) {
      key = create(queue);
    }
    if (key == null) {
      return null;
    }
    try {
      key.bind.bind(key.value(), entry, iova, access, hca.devx().capabilities().atomicKeys());
      return new KeyBinding(hca, queue, key);
    } catch (Throwable e) {
      queue.put(key);
      throw e;
    }
  }

  int idleKeys() {
    return queues.stream().mapToInt(KeyQueue::idleKeys).sum();
  }

  /** Gives the idle keys back to the device, and says whether there were any. */
  public boolean trim() {
    boolean any = false;
    for (KeyQueue queue : queues) {
      any |= queue.trim();
    }
    return any;
  }

  /** Releases the queues and the idle keys, once no key is bound. */
  void close() {
    Teardown teardown = new Teardown();
    queues.forEach(queue -> teardown.run(() -> queue.poster.close("the domain is closed")));
    teardown.run(this::trim);
    teardown.finish();
  }

  private UmrPoster newPoster() {
    return UmrPoster.on(
        hca.pd(),
        background,
        clock,
        hca.writesRings() ? why -> hca.fellBack(Fallback.LIBMLX5_POSTS, why) : null);
  }

  // A new key's index may have no clean tag. It is then kept, so that the next one differs.
  private @Nullable PooledKey create(KeyQueue queue) {
    DevxKey free = hca.createFreeKey();
    PooledKey key;
    try {
      key = new PooledKey(free, guard);
    } catch (Throwable e) {
      Teardown.undo(e, () -> guard.free(free));
      throw e;
    }
    if (key.retag()) {
      return key;
    }
    queue.put(key);
    return null;
  }

  private KeyQueue queueOfThisThread() {
    int stripe = Stripes.current(Stripes.COUNT);
    KeyQueue queue = byStripe.get(stripe);
    if (queue.lastStripe != stripe) {
      queue.lastStripe = stripe;
      if (queue.poster.isBusy()) {
        move(stripe);
      }
    }
    return queue.poster.obstacle() == null ? queue : first;
  }

  private void move(int stripe) {
    if (queues.size() == MAX_QUEUES) {
      byStripe.set(stripe, queues.get(Math.floorMod(moves.incrementAndGet(), MAX_QUEUES)));
    } else if (opening.compareAndSet(false, true)) {
      background.execute(() -> open(stripe));
    }
  }

  private void open(int stripe) {
    Memlock memlock = hca.pd().memlock();
    if (memlock.applies() && memlock.limit() < MEMLOCK_FOR_MORE_QUEUES) {
      return;
    }
    try {
      if (queues.size() < MAX_QUEUES) {
        KeyQueue queue = new KeyQueue(newPoster());
        try {
          // One that fails is tried again after a pause, and its threads use the first meanwhile.
          String unused = queue.poster.obstacle();
          queues.add(queue);
        } catch (Throwable e) {
          Teardown.undo(e, () -> queue.poster.close("it could not be kept"));
          throw e;
        }
        byStripe.set(stripe, queue);
      }
    } finally {
      opening.set(false);
    }
  }
}
