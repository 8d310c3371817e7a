package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/**
 * One bind or invalidation, which is given to a {@link UmrPoster} at most once, and its outcome.
 */
public final class UmrRequest {
  final int key;
  // Null in an invalidation.
  final KeyLayout.@Nullable Entry entry;
  final long iova;
  final Access access;
  final boolean setsAtomic;

  // The poster's list runs through the requests, so that revoking a key needs no memory.
  @Nullable UmrRequest next;

  // Written before done.
  @Nullable String failure;
  boolean refused;
  volatile boolean done;

  private UmrRequest(
      int key, KeyLayout.@Nullable Entry entry, long iova, Access access, boolean setsAtomic) {
    this.key = key;
    this.entry = entry;
    this.iova = iova;
    this.access = access;
    this.setsAtomic = setsAtomic;
  }

  /**
   * Makes a key show an entry of at most 2 GiB, from {@code iova} on.
   *
   * @param key the key's index, and the tag that it is to have
   * @param setsAtomic whether the card lets a request change the atomic right; if not, the key
   *     stays without it
   */
  public static UmrRequest bind(
      int key, KeyLayout.Entry entry, long iova, Access access, boolean setsAtomic) {
    if (entry.bytes() <= 0 || entry.bytes() > KeyLayout.MAX_ENTRY_BYTES) {
      throw new IllegalArgumentException(
          "a pooled key covers from 1 byte to 2 GiB, not " + entry.bytes());
    }
    return new UmrRequest(key, entry, iova, access, setsAtomic);
  }

  /** Marks a key free, whatever tag it has now. */
  public static UmrRequest invalidate(int key) {
    return new UmrRequest(key, null, 0, Access.LOCAL_READ, false);
  }

  /** Whether it is known by now to have failed. */
  public boolean hasFailed() {
    return done && failure != null;
  }

  /** Whether the card answered this very request with an error, as against losing it. */
  boolean wasRefused() {
    return done && refused;
  }
}
