package io.mkey4j.ksm.internal.files;

import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.nio.file.Path;

/**
 * One version of a file, under one path, while it has or is getting windows. The cache's lock
 * guards it.
 */
final class ServedFile {
  final Path path;
  final FileVersion version;
  final SpanTree<Window> windows = new SpanTree<>();

  final WindowSizing sizing;

  /** How many windows threads are mapping, for which it stays in the index. */
  int loads;

  ServedFile(Path path, FileVersion version, WindowSizing sizing) {
    this.path = path;
    this.version = version;
    this.sizing = sizing;
  }
}
