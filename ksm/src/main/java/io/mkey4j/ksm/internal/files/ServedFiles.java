package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.entries.Entry;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The index of windows, by path and offset. It needs the cache's lock. */
final class ServedFiles implements Entries.Index {
  // In the order in which they are next looked at.
  private final Map<Path, ServedFile> byPath = new LinkedHashMap<>();

  @Nullable ServedFile get(Path path) {
    return byPath.get(path);
  }

  void put(ServedFile file) {
    byPath.put(file.path, file);
  }

  boolean isCurrent(ServedFile file) {
    return file.equals(byPath.get(file.path));
  }

  /**
   * Publishes a window in place of those within it, or closes it and throws. One that another has
   * come to cover serves only its user.
   *
   * @param use takes a reference on it, under the lock, which this takes
   */
  void insert(Window window, Consumer<Window> use, Deferred after) {
    try {
      synchronized (window.cache) {
        List<Window> contained =
            window.file.windows.overlapping(window.start, window.end).stream()
                .filter(old -> window.contains(old.start, old.length()))
                .toList();
        Window around = window.file.windows.farthestAt(window.start);
        boolean isKept =
            isCurrent(window.file)
                && (around == null || around.end < window.end || contained.contains(around));
        use.accept(window);
        window.cache.insert(window, List.of(window.cache.owner), isKept ? contained : null, after);
      }
    } catch (Throwable e) {
      Teardown.undo(e, window.node::close);
      throw e;
    }
  }

  List<ReadAhead> readingAhead() {
    return byPath.values().stream().map(file -> file.readAhead).filter(Objects::nonNull).toList();
  }

  /** Retires a file's windows, and keeps those that are being mapped out of the index. */
  void forget(ServedFile file, Kind kind, Deferred after) {
    byPath.remove(file.path, file);
    file.windows.all().forEach(window -> window.cache.retire(window, kind, null, after));
  }

  void removeIfUnused(ServedFile file) {
    if (file.windows.isEmpty() && file.loads == 0) {
      byPath.remove(file.path, file);
    }
  }

  /** The files that have waited longest for this, which then go to the back. */
  List<ServedFile> nextInTurn(int count) {
    List<ServedFile> turn = byPath.values().stream().limit(count).toList();
    for (ServedFile file : turn) {
      byPath.remove(file.path);
      put(file);
    }
    return turn;
  }

  @Override
  public void add(Entry entry) {
    Window window = (Window) entry;
    window.file.windows.add(window);
  }

  @Override
  public void remove(Entry entry) {
    Window window = (Window) entry;
    window.file.windows.remove(window);
    removeIfUnused(window.file);
  }
}
