package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeyBinding;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link Grant}. It is a child of its sources before anything is made for
 * it, so that closing them never misses it. Each part is stored as it is made, and released by
 * {@link #deallocate}, also after a failure.
 */
public class TrackedGrant extends TrackedKey implements Grant, LocalKey {
  static final String INDIRECT = "an indirect key over the registered regions";

  // libmlx5 may copy a small receive to the iova with the CPU, and a random one is not mapped.
  final boolean forPeerAlone;

  // Written while the key is made, before anyone is given it.
  long iova;
  String explanation = INDIRECT;
  private int lkey;
  private int rkey;
  private boolean indirect;

  /** Where an exact key lies, until it is known to work. */
  @Nullable KeySource pendingSource;

  long pendingOffset;
  private boolean exact;

  private volatile @Nullable KeyBinding binding;

  /** Newest last. */
  private @Nullable List<DevxKey> created;

  private boolean atChosenIndex;
  private @Nullable PinnedRange region;

  TrackedGrant(
      KeyContext context,
      String reason,
      long iova,
      long length,
      Access access,
      boolean forPeerAlone) {
    super(context, reason, length, access);
    this.iova = iova;
    this.forPeerAlone = forPeerAlone;
  }

  /** A key that reaches nothing. */
  static TrackedGrant empty(KeyContext context, Access access) {
    TrackedGrant key = new TrackedGrant(context, "empty", 0, 0, access, false);
    key.explanation = "no key at all, because there are no bytes";
    return key;
  }

  /** Runs steps that make the key. If they fail, or it is closed meanwhile, nothing is left. */
  final TrackedGrant make(Runnable steps) {
    try {
      enter();
      try {
        steps.run();
      } finally {
        exit();
      }
      checkOpen();
      return this;
    } catch (Throwable e) {
      Teardown.undo(e, this::close);
      throw e;
    }
  }

  /** This exact key, once it works. Keys that were begun together share one wait. */
  public final TrackedGrant await() {
    KeySource source = pendingSource;
    if (source != null) {
      try {
        make(() -> awaitBind(source));
      } catch (Throwable e) {
        Teardown.undo(e, this::close);
        throw e;
      }
      pendingSource = null;
      exact = true;
      context.hca().counters().keysMade.add(nanosSinceMade());
    }
    return this;
  }

  private void awaitBind(KeySource source) {
    KeyBinding queued = binding;
    String failure = queued == null ? null : queued.await();
    if (failure != null) {
      revokeBinding();
      ExactKeys.create(source, this, pendingOffset, failure);
    }
  }

  /** Releases the key of a bind that failed, if {@code claim} says that it is now this one's. */
  public final boolean takeOver(KeyBinding failed, BooleanSupplier claim) {
    return whileOpen(
        () -> {
          boolean claimed = claim.getAsBoolean();
          if (claimed) {
            binding = failed;
            revokeBinding();
          }
          return claimed;
        });
  }

  /** Queues the bind of a pooled key, and says whether the pool had one. */
  final boolean bind(KeyLayout.Entry entry) {
    Hca hca = context.hca();
    KeyBinding queued = hca.bindKey(entry, iova, access(), true);
    if (queued != null) {
      binding = queued;
      useIndirect(queued.value());
      KeyLog.bound(hca.name(), entry, iova, access(), lkey, hca.showsKeys());
      queued.submit();
    }
    return queued != null;
  }

  /** Has firmware create a key, which stands for this until the next one does. */
  final int create(Supplier<DevxKey> maker) {
    if (created == null) {
      created = new ArrayList<>(1);
    }
    DevxKey key;
    try {
      key = maker.get();
    } catch (RdmaException e) {
      context.hca().counters().failed(e);
      throw e;
    }
    created.add(key);
    useIndirect(key.value());
    return key.value();
  }

  final int create(KeyLayout layout) {
    return create(() -> context.hca().createKey(layout, access()));
  }

  final void createAt(int index, KeyLayout layout) {
    atChosenIndex = true;
    create(() -> context.hca().createKeyAt(index, layout, access()));
  }

  /** A KLM key over the entries, with keys nested under it if they are too many for one. */
  final void createList(List<KeyLayout.Entry> entries) {
    Hca hca = context.hca();
    Capabilities limits = hca.devx().capabilities();
    List<KeyLayout.Entry> level = entries;
    for (int depth = 1; level.size() > limits.maxEntries(); depth++) {
      List<KeyLayout.Entry> above =
          depth < limits.maxIndirection() ? nest(level, limits.maxEntries()) : level;
      if (above.size() >= level.size()) {
        throw new RdmaException(
            RdmaException.Reason.TOO_LARGE,
            "%s entries do not fit one key on %s, which lists %s and nests %s deep"
                .formatted(
                    entries.size(), hca.name(), limits.maxEntries(), limits.maxIndirection()));
      }
      level = above;
    }
    create(KeyLayouts.list(iova, level));
  }

  /** Registers the bytes once more, which stands for this until an indirect key does. */
  final PinnedRange pin(RegistrationSpec spec) {
    PinnedRange own = context.pin(this, spec, Pages.PINNED);
    region = own;
    iova = spec.iova();
    lkey = own.lkey();
    rkey = own.rkey();
    return own;
  }

  /** The fallback for a key that cannot be indirect. */
  final void pinInstead(RegistrationSpec spec, String obstacle) {
    pin(spec);
    context.hca().fellBack(Fallback.OWN_REGION, obstacle);
    explanation =
        "a registration of its own, whose key value the driver may reuse at once, because "
            + obstacle;
  }

  @Override
  public final long iova() {
    return iova;
  }

  @Override
  public final int lkey() {
    if (forPeerAlone) {
      throw new IllegalStateException(
          this + " is for the peer alone: use the lkey of its registration or lease");
    }
    checkOpen();
    return lkey;
  }

  @Override
  public final int rkey() {
    checkOpen();
    checkRemote(access());
    return rkey;
  }

  @Override
  public final Pd pd() {
    return context.hca().pd();
  }

  @Override
  public final String explain() {
    return explanation;
  }

  @Override
  public final boolean isIndirect() {
    return indirect;
  }

  @Override
  public final CompletableFuture<Void> closeAsync() {
    markOnlyThisClosed();
    return context.async().close(this, this::close, null);
  }

  @Override
  protected final void closing() {
    KeyBinding bound = binding;
    if (bound != null) {
      bound.beginRevoke();
    }
  }

  @Override
  protected void deallocate() {
    long start = System.nanoTime();
    revokeBinding();
    while (created != null && !created.isEmpty()) {
      DevxKey newest = created.get(created.size() - 1);
      if (atChosenIndex) {
        context.hca().destroyUnguardedKey(newest);
      } else {
        context.hca().destroyKey(newest);
      }
      created.remove(created.size() - 1);
    }
    if (region != null) {
      context.registrar().release(region);
      region = null;
    }
    if (exact) {
      context.hca().counters().keysRevoked.add(System.nanoTime() - start);
    }
  }

  @Override
  public final String toString() {
    return describe("Grant");
  }

  private void revokeBinding() {
    KeyBinding bound = binding;
    if (bound != null) {
      context.hca().revokeKey(bound);
      binding = null;
    }
  }

  private void useIndirect(int value) {
    indirect = true;
    lkey = value;
    rkey = value;
  }

  private List<KeyLayout.Entry> nest(List<KeyLayout.Entry> entries, int perKey) {
    List<KeyLayout.Entry> above = new ArrayList<>();
    for (int from = 0; from < entries.size(); from += perKey) {
      KeyLayout inner =
          KeyLayouts.list(0, entries.subList(from, Math.min(from + perKey, entries.size())));
      KeyLog.key(
          context.hca().name(), "nested-key", inner.entries().get(0).address(), inner.length(), 0);
      KeyLayouts.addEntries(create(inner), 0, inner.length(), above);
    }
    return above;
  }
}
