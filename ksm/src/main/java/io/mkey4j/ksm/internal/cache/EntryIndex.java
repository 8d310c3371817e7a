package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.cache.RegisteredEntry.Retention;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.entries.Entry;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiPredicate;
import org.jspecify.annotations.Nullable;

/** Every entry that a lookup may find. It needs the cache's lock. */
final class EntryIndex implements Entries.Index {
  // One tree for each retention and set of rights, so that a search passes over no unfit entry.
  private final Map<Retention, Map<Access, SpanTree<RegisteredEntry>>> trees =
      new EnumMap<>(Retention.class);

  @Override
  public void add(Entry added) {
    RegisteredEntry entry = (RegisteredEntry) added;
    treeOf(entry).add(entry);
  }

  @Override
  public void remove(Entry removed) {
    RegisteredEntry entry = (RegisteredEntry) removed;
    treeOf(entry).remove(entry);
  }

  /** An entry that serves the request, and reaches as far beyond it as any like it. */
  @Nullable RegisteredEntry find(long address, long length, Access access, boolean trustWatched) {
    for (var kind : trees.entrySet()) {
      if (kind.getKey() == Retention.WATCHED && !trustWatched) {
        continue;
      }
      RegisteredEntry best = null;
      for (var tree : kind.getValue().entrySet()) {
        RegisteredEntry found =
            RegisteredEntry.serves(tree.getKey(), access)
                ? tree.getValue().farthestAt(address)
                : null;
        if (found != null && (best == null || found.end > best.end)) {
          best = found;
        }
      }
      if (best != null && best.contains(address, length)) {
        return best;
      }
    }
    return null;
  }

  List<RegisteredEntry> overlapping(long from, long to, BiPredicate<Retention, Access> chosen) {
    List<RegisteredEntry> found = new ArrayList<>();
    trees.forEach(
        (retention, byRights) ->
            byRights.forEach(
                (access, tree) -> {
                  if (chosen.test(retention, access)) {
                    found.addAll(tree.overlapping(from, to));
                  }
                }));
    return found;
  }

  private SpanTree<RegisteredEntry> treeOf(RegisteredEntry entry) {
    return trees
        .computeIfAbsent(entry.retention, unused -> new LinkedHashMap<>())
        .computeIfAbsent(entry.access(), unused -> new SpanTree<>());
  }
}
