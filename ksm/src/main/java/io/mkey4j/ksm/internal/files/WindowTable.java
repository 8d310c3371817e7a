package io.mkey4j.ksm.internal.files;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The windows of every file, and the order of eviction. It needs the cache's lock. Each change adds
 * to a {@link Changes} what is to be done once that is free.
 */
final class WindowTable {
  /** Windows to release, and then events to report. */
  record Changes(List<Window> released, List<Runnable> reports) {
    Changes() {
      this(new ArrayList<>(), new ArrayList<>());
    }
  }

  private record Mapped(FileVersion version, SpanTree<Window> windows) {}

  private final CacheEvents events;
  private final Map<Path, Mapped> files = new HashMap<>();
  private final Set<Window> idle = new LinkedHashSet<>();
  private final Set<Window> releasing = new HashSet<>();
  private long count;
  private long bytes;

  WindowTable(CacheEvents events) {
    this.events = events;
  }

  /** A window that holds the block. It first retires those of another version of the file. */
  @Nullable Window find(Path file, FileVersion version, long offset, long length, Changes changes) {
    Mapped mapped = files.get(file);
    if (mapped != null && !mapped.version.equals(version)) {
      retire(file, Kind.STALE, null, changes);
      return null;
    }
    Window window = mapped == null ? null : mapped.windows.farthestAt(offset);
    return window != null && offset + length <= window.end ? window : null;
  }

  void add(Window window) {
    files
        .computeIfAbsent(window.file, unused -> new Mapped(window.version, new SpanTree<>()))
        .windows
        .add(window);
    count++;
    bytes += window.size();
  }

  void lease(Window window) {
    window.leases++;
    idle.remove(window);
  }

  void giveBack(Window window, Changes changes) {
    if (--window.leases == 0) {
      if (window.retired) {
        release(window, changes);
      } else {
        idle.add(window);
      }
    }
  }

  /**
   * Evicts idle windows, least recently used first, while there are more bytes or windows than
   * this.
   */
  void evictBeyond(long maxBytes, long maxCount, Cause cause, Changes changes) {
    while ((bytes > maxBytes || count > maxCount) && !idle.isEmpty()) {
      retire(
          idle.iterator().next(),
          Kind.EVICT,
          bytes > maxBytes ? cause : Cause.MAX_REGIONS,
          changes);
    }
  }

  void retire(Path file, Kind kind, @Nullable Cause cause, Changes changes) {
    Mapped mapped = files.get(file);
    if (mapped != null) {
      mapped.windows.all().forEach(window -> retire(window, kind, cause, changes));
    }
  }

  /** Takes a window out of the table, if it is still there. */
  void remove(Window window) {
    if (window.retired) {
      return;
    }
    window.retired = true;
    SpanTree<Window> windows = requireNonNull(files.get(window.file)).windows;
    windows.remove(window);
    if (windows.isEmpty()) {
      files.remove(window.file);
    }
    idle.remove(window);
    count--;
    bytes -= window.size();
  }

  void released(Window window) {
    releasing.remove(window);
  }

  /** The windows that some thread is releasing. */
  List<Window> releasing() {
    return List.copyOf(releasing);
  }

  List<Path> files() {
    return List.copyOf(files.keySet());
  }

  long count() {
    return count;
  }

  long bytes() {
    return bytes;
  }

  private void retire(Window window, Kind kind, @Nullable Cause cause, Changes changes) {
    remove(window);
    if (window.leases == 0) {
      release(window, changes);
    }
    changes.reports.add(() -> events.event(kind, window.start, window.size(), cause));
  }

  private void release(Window window, Changes changes) {
    releasing.add(window);
    changes.released.add(window);
  }
}
