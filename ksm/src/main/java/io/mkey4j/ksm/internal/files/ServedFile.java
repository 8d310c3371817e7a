package io.mkey4j.ksm.internal.files;

import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * One version of a file, under one path, while it has or is getting windows. The cache's lock
 * guards it.
 */
final class ServedFile {
  final Path path;
  final FileVersion version;
  final SpanTree<Window> windows = new SpanTree<>();

  /** The windows that threads are mapping. */
  final List<Span> loading = new ArrayList<>(1);

  final WindowSizing sizing;

  ServedFile(Path path, FileVersion version, WindowSizing sizing) {
    this.path = path;
    this.version = version;
    this.sizing = sizing;
  }
}
