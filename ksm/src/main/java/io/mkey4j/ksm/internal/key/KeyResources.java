package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.function.Function;

/** The keys and regions behind one derived key, released newest first. */
final class KeyResources {
  private final Hca hca;
  private final Deque<Runnable> releases = new ArrayDeque<>(2);

  private boolean indirect;

  KeyResources(Hca hca) {
    this.hca = hca;
  }

  /** Builds a key, and releases the parts made so far if that fails. */
  <T> T build(Function<KeyResources, T> builder) {
    try {
      return builder.apply(this);
    } catch (RuntimeException e) {
      Teardown.undo(e, this::release);
      throw e;
    }
  }

  void add(Runnable release) {
    releases.push(release);
  }

  /** Adds an indirect key, by what destroys it. */
  void addKey(Runnable destroy) {
    indirect = true;
    add(destroy);
  }

  boolean hasIndirectKey() {
    return indirect;
  }

  int key(KeyLayout layout, Access access) {
    DevxKey key = hca.counters().countingFailure(() -> hca.createKey(layout, access));
    addKey(() -> hca.destroyKey(key));
    return key.value();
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
    if (releases.size() == 1) {
      releases.pop().run();
      return;
    }
    Teardown teardown = new Teardown();
    while (!releases.isEmpty()) {
      teardown.run(releases.pop());
    }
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
