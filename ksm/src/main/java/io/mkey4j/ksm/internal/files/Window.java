package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.internal.cache.RegisteredEntry;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Text;
import org.jspecify.annotations.Nullable;

/** One mapping of a file, or of part of it. It spans offsets in the file. */
final class Window extends RegisteredEntry {
  final ServedFile file;

  /** Whether its pages are private copies, and not the file's own. */
  final boolean copied;

  /** Null for an immutable file. */
  final @Nullable Freshness freshness;

  Window(
      Entries cache,
      KeyContext context,
      ServedFile file,
      Span span,
      boolean copied,
      @Nullable Freshness freshness,
      PinnedRange pinned,
      Runnable release) {
    super(cache, context, span, pinned, release);
    this.file = file;
    this.copied = copied;
    this.freshness = freshness;
  }

  long addressOf(long offset) {
    return pinned.address() + offset - start;
  }

  @Override
  protected long weight(Shortage shortage) {
    return shortage == Shortage.MAPPINGS
        ? 1 + (freshness == null ? 0 : freshness.mappings())
        : super.weight(shortage);
  }

  @Override
  public String toString() {
    return "the %s bytes at offset %s of %s".formatted(length(), start, Text.oneLine(file.path));
  }
}
