package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeyPool;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.NonNull;
import org.jspecify.annotations.Nullable;

/** The keys and regions behind one derived key, released newest first. */
final class KeyResources {
  private final Hca hca;
  private final Deque<Runnable> releases = new ArrayDeque<>(2);

  private boolean indirect;
  private KeyPool.@Nullable Binding binding;

  KeyResources(Hca hca) {
    this.hca = hca;
  }

  /** Builds a key, and releases the parts made so far if that fails. */
  <T> T build(Function<KeyResources, T> builder) {
    try {
      return builder.apply(this);
    } catch (Throwable e) {
      Teardown.undo(e, this::release);
      throw e;
    }
  }

  /**
   * Makes something that is released with the rest. Its place is taken first, so that no failure
   * falls between the two.
   */
  <T extends @Nullable Object> T own(Supplier<T> maker, Consumer<@NonNull T> release) {
    AtomicReference<@Nullable T> made = new AtomicReference<>();
    releases.push(
        () -> {
          T thing = made.get();
          if (thing != null) {
            release.accept(thing);
            made.set(null);
          }
        });
    T thing = maker.get();
    made.set(thing);
    return thing;
  }

  /** The same for an indirect key. A refusal is counted. */
  DevxKey ownKey(Supplier<DevxKey> maker, Consumer<DevxKey> destroy) {
    indirect = true;
    return own(() -> hca.counters().countingFailure(maker), destroy);
  }

  /** A pooled key, which works only after {@link #awaitBind}; null if the pool has none. */
  KeyPool.@Nullable Binding pooledKey(KeyLayout.Entry entry, long iova, Access access) {
    indirect = true;
    binding =
        this.<KeyPool.@Nullable Binding>own(
            () ->
                hca.counters()
                    .<KeyPool.@Nullable Binding>countingFailure(
                        () -> hca.bindKey(entry, iova, access)),
            hca::revokeKey);
    return binding;
  }

  /** Why the pooled key could not be bound; null if it is, or there is none. */
  @Nullable String awaitBind() {
    return binding == null ? null : binding.await();
  }

  void beginRelease() {
    if (binding != null) {
      binding.beginRevoke();
    }
  }

  Pd pd() {
    return hca.pd();
  }

  boolean hasIndirectKey() {
    return indirect;
  }

  int key(KeyLayout layout, Access access) {
    return ownKey(() -> hca.createKey(layout, access), hca::destroyKey).value();
  }

  /** A KLM key over the entries, with keys nested under it if they are too many for one. */
  int list(long iova, List<KeyLayout.Entry> entries, Access access) {
    Capabilities limits = hca.devx().capabilities();
    List<KeyLayout.Entry> level = entries;
    for (int depth = 1; level.size() > limits.maxEntries(); depth++) {
      List<KeyLayout.Entry> above =
          depth < limits.maxIndirection() ? nest(level, limits.maxEntries(), access) : level;
      if (above.size() >= level.size()) {
        throw new RdmaException(
            RdmaException.Reason.TOO_LARGE,
            "%s entries do not fit one key on %s, which lists %s and nests %s deep"
                .formatted(
                    entries.size(), hca.name(), limits.maxEntries(), limits.maxIndirection()));
      }
      level = above;
    }
    return key(KeyLayouts.list(iova, level), access);
  }

  void release() {
    Teardown teardown = new Teardown();
    releases.forEach(teardown::run);
    teardown.finish();
  }

  private List<KeyLayout.Entry> nest(List<KeyLayout.Entry> entries, int perKey, Access access) {
    List<KeyLayout.Entry> above = new ArrayList<>();
    for (int from = 0; from < entries.size(); from += perKey) {
      KeyLayout inner =
          KeyLayouts.list(0, entries.subList(from, Math.min(from + perKey, entries.size())));
      KeyLog.key(hca.name(), "nested-key", inner.entries().get(0).address(), inner.length(), 0);
      KeyLayouts.addEntries(key(inner, access), 0, inner.length(), above);
    }
    return above;
  }
}
