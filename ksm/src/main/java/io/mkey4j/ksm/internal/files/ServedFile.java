package io.mkey4j.ksm.internal.files;

import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** One file under one path, while it has or is getting windows. The cache's lock guards it. */
final class ServedFile {
  final Path path;
  final SpanTree<Window> windows = new SpanTree<>();
  final WindowSizing sizing;

  /** How many windows threads are mapping, for which it stays in the index. */
  int loads;

  @Nullable ReadAhead readAhead;

  private final boolean immutable;
  private FileVersion latest;

  ServedFile(Path path, FileVersion version, boolean immutable, WindowSizing sizing) {
    this.path = path;
    this.latest = version;
    this.immutable = immutable;
    this.sizing = sizing;
  }

  /**
   * Whether its windows may still serve, each block by its own proof. It notes a new size. Those of
   * a file that has shrunk would pin pages that are gone.
   */
  boolean continuesAs(FileVersion seen) {
    if (immutable || !seen.inode().equals(latest.inode())) {
      return seen.equals(latest);
    } else if (seen.size() < latest.size()) {
      // Another thread may have looked later than this one.
      return !seen.changed().isAfter(latest.changed());
    }
    latest = seen;
    sizing.growTo(seen.size());
    return true;
  }

  /** Where the windows that hold {@code offset} and what follows it end. */
  long coveredFrom(long offset) {
    long end = offset;
    for (Window window; (window = windows.farthestAt(end)) != null && window.end > end; ) {
      end = window.end;
    }
    return end;
  }
}
