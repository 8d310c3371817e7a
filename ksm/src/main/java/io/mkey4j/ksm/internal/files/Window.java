package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.verbs.internal.util.Span;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** One mapping of a file, or of part of it, by offsets in the file. The cache's lock guards it. */
final class Window extends Span {
  final Path file;
  final FileVersion version;

  /** Null while it is being mapped, and if that failed. */
  @Nullable OwnedMemory memory;

  boolean loading = true;
  boolean retired;

  /** The thread that maps it has the first. */
  int leases = 1;

  Window(Path file, FileVersion version, long start, long end) {
    super(start, end);
    this.file = file;
    this.version = version;
  }

  long size() {
    return end - start;
  }
}
