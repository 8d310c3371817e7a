package io.mkey4j.ksm.internal.hit;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Numbers a domain's enabled entries from 1, as low as it can, so that a tag can index an array.
 *
 * @param <T> what counts the slots that have a tag
 */
public final class Tags<T> {
  @GuardedBy("this")
  private final BitSet taken = new BitSet();

  @GuardedBy("this")
  private final List<@Nullable T> owners = new ArrayList<>();

  @GuardedBy("this")
  private int lowestFree = 1;

  public synchronized int take(T owner) {
    int tag = taken.nextClearBit(lowestFree);
    while (owners.size() <= tag) {
      owners.add(null);
    }
    owners.set(tag, owner);
    taken.set(tag);
    lowestFree = tag + 1;
    return tag;
  }

  public synchronized T ownerOf(int tag) {
    return requireNonNull(owners.get(tag));
  }

  /** Comes once no slot that has been counted holds the tag. */
  public synchronized void free(int tag) {
    owners.set(tag, null);
    taken.clear(tag);
    lowestFree = Math.min(lowestFree, tag);
  }
}
