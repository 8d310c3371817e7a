package io.mkey4j.ksm.internal.device;

import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.umr.UmrRequest;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * A key that keeps its index through many binds, and the tags that it has lately had. Whoever has
 * taken it from its queue may use it.
 *
 * <p>A revoked rkey stays dead only while its tag is not used again. Tags count up, in groups, and
 * a group is begun only once {@link ReuseGuard#WINDOW} keys have been made since its last
 * revocation.
 */
final class PooledKey {
  private static final int GROUPS = 8;
  private static final int GROUP = Integer.SIZE;
  // An invalidation writes tag 0, and placeholders have 255.
  private static final int LAST_TAG = 254;

  final UmrRequest bind = new UmrRequest();
  final UmrRequest invalidation = new UmrRequest();

  /** The next in its queue's list of idle keys. */
  @Nullable PooledKey next;

  private final DevxKey key;
  private final ReuseGuard guard;
  private final long[] revokedAt = new long[GROUPS];
  private final int[] revokedTags = new int[GROUPS];
  private int tag;

  PooledKey(DevxKey key, ReuseGuard guard) {
    this.key = key;
    this.guard = guard;
    Arrays.fill(revokedAt, -ReuseGuard.WINDOW - 1);
    guard.revokedTags(key.value()).stream()
        .forEach(earlier -> revokedAt[earlier / GROUP] = guard.keysMade());
  }

  /** With its latest tag. */
  int value() {
    return (key.value() & ~0xff) | tag;
  }

  /** Moves on to a tag that is clean, which counts as a new key, and says whether there is one. */
  boolean retag() {
    if (tag != 0 && tag != LAST_TAG && (tag + 1) % GROUP != 0) {
      tag++;
    } else if (!beginGroup()) {
      return false;
    }
    guard.countBind();
    return true;
  }

  /** Notes that its value is dead. */
  void revoked() {
    revokedAt[tag / GROUP] = guard.keysMade();
    revokedTags[tag / GROUP] |= 1 << (tag % GROUP);
  }

  /** Leaves its recent values to the guard, and gives its index back to the device. */
  void destroy() {
    for (int group = 0; group < GROUPS; group++) {
      for (int tags = isClean(group) ? 0 : revokedTags[group]; tags != 0; tags &= tags - 1) {
        guard.revoke((key.value() & ~0xff) | (group * GROUP + Integer.numberOfTrailingZeros(tags)));
      }
    }
    guard.free(key);
  }

  private boolean beginGroup() {
    int first = tag == 0 ? 0 : tag / GROUP + 1;
    for (int step = 0; step < GROUPS; step++) {
      int group = (first + step) % GROUPS;
      if (isClean(group)) {
        revokedTags[group] = 0;
        tag = Math.max(1, group * GROUP);
        return true;
      }
    }
    return false;
  }

  private boolean isClean(int group) {
    return guard.keysMade() - revokedAt[group] > ReuseGuard.WINDOW;
  }
}
