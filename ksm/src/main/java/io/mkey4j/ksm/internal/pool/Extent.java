package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.internal.lifecycle.Reaper;
import org.jspecify.annotations.Nullable;

/** A run of bytes in an arena, free or not. The pool's lock guards it. */
final class Extent {
  final Arena arena;
  final long address;
  long size;
  boolean free;

  // Its neighbours in the arena.
  @Nullable Extent before;
  @Nullable Extent after;

  /** While it is a {@link Block}. */
  Reaper.@Nullable Watch leakWatch;

  /** Whether it holds a reference on the arena's pages, since its pool has closed. */
  boolean retainsPages;

  /** Where it was last taken, if that is recorded. */
  volatile @Nullable Throwable site;

  Extent(Arena arena, long address, long size) {
    this.arena = arena;
    this.address = address;
    this.size = size;
  }

  boolean isWholeArena() {
    return before == null && after == null;
  }
}
