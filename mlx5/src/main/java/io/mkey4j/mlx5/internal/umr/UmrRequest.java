package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/**
 * A bind or an invalidation for a {@link UmrPoster}, and its outcome. Once it has ended it may be
 * filled and submitted again.
 */
public final class UmrRequest {
  int key;
  // The entry. An invalidation has no bytes.
  long bytes;
  int lkey;
  long address;
  long iova;
  Access access = Access.LOCAL_READ;
  boolean setsAtomic;

  // The poster's lists run through the requests, so that revoking a key needs no memory.
  @Nullable UmrRequest next;

  // Written before done.
  @Nullable String failure;
  boolean refused;
  long postedAt;
  long endedAt;
  volatile boolean done;

  // Only a hint for waiters.
  boolean isPosted;

  /**
   * Makes a key show an entry of at most 2 GiB, from {@code start} on.
   *
   * @param tagged the key's index, and the tag that it is to have
   * @param mayChangeAtomic whether the card lets a request change the atomic right; if not, the key
   *     stays without it
   */
  public UmrRequest bind(
      int tagged, KeyLayout.Entry entry, long start, Access rights, boolean mayChangeAtomic) {
    if (entry.bytes() <= 0 || entry.bytes() > KeyLayout.MAX_ENTRY_BYTES) {
      throw new IllegalArgumentException(
          "a pooled key covers from 1 byte to 2 GiB, not " + entry.bytes());
    }
    lkey = entry.lkey();
    address = entry.address();
    iova = start;
    access = rights;
    setsAtomic = mayChangeAtomic;
    return fill(tagged, entry.bytes());
  }

  /** Marks a key free, whatever tag it has now. */
  public UmrRequest invalidate(int tagged) {
    return fill(tagged, 0);
  }

  /** Where a bind makes its key start. */
  public long iova() {
    return iova;
  }

  /** Whether it is known by now to have failed. */
  public boolean hasFailed() {
    return done && failure != null;
  }

  /** How long one that has run took, from its doorbell on. */
  public long nanos() {
    return endedAt - postedAt;
  }

  /** Whether the card answered this very request with an error, as against losing it. */
  boolean wasRefused() {
    return done && refused;
  }

  private UmrRequest fill(int tagged, long length) {
    key = tagged;
    bytes = length;
    failure = null;
    refused = false;
    isPosted = false;
    done = false;
    return this;
  }
}
