package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.util.Span;
import java.io.UncheckedIOException;
import org.jspecify.annotations.Nullable;

/**
 * Proves that a window's pinned pages hold what {@code read} would give now.
 *
 * <p>A file's own pages do until the kernel drops them from its cache, which also takes them out of
 * every mapping. The window's own mapping cannot tell that for long, since registering a key over
 * it brings the new pages in. So a second mapping is filled before the pin, and never touched
 * again.
 */
final class Freshness {
  private final FileVersion version;
  private final boolean settled;
  private final boolean local;
  private final boolean holdsPages;
  private final long start;
  private final @Nullable OwnedMapping untouched;

  /**
   * Comes before the pin.
   *
   * @param holdsPages whether a registration keeps pages, as against following its mapping
   * @param mayFill whether there is room to bring the span into memory
   */
  Freshness(OpenFile open, Span span, boolean holdsPages, boolean mayFill) {
    this.version = open.version();
    this.settled = version.isSettled();
    this.local = open.isLocal();
    this.holdsPages = holdsPages;
    this.start = span.start;
    // Reading a hole of a file in memory allocates it, which is for the budget to allow.
    boolean fills =
        holdsPages
            && mayFill
            && !(open.isInMemory()
                && open.nextHole(span.start) < Math.min(span.end, version.size()));
    this.untouched = fills ? fill(open, span) : null;
  }

  int mappings() {
    return untouched == null ? 0 : 1;
  }

  boolean proves(Window window, FileVersion now, long offset, long length) {
    boolean unchanged = settled && version.equals(now);
    long address = window.addressOf(offset);
    try {
      if ((window.copied || !(unchanged || local)) && !matches(window, offset, length)) {
        return false;
      } else if (!holdsPages || (window.copied && unchanged)) {
        return true;
      }
      return untouched == null
          ? unchanged && isPresent(address, length)
          : isPresent(untouched.address() + offset - start, length);
    } catch (UncheckedIOException | RdmaException noProof) {
      return false;
    }
  }

  void close() {
    if (untouched != null) {
      untouched.close();
    }
  }

  private boolean matches(Window window, long offset, long length) {
    try (OpenFile open = new OpenFile(window.file.path)) {
      return open.version().inode().equals(version.inode())
          && open.matches(offset, length, window.addressOf(offset));
    }
  }

  private static boolean isPresent(long address, long length) {
    try (Pagemap pagemap = new Pagemap()) {
      return pagemap.isPresent(address, address + length);
    }
  }

  private static @Nullable OwnedMapping fill(OpenFile open, Span span) {
    try {
      return OwnedMapping.mapPopulated(open, span.start, span.length());
    } catch (RdmaException refused) {
      // The window's own mapping reports it, or else lasts only until the file changes.
      return null;
    }
  }
}
