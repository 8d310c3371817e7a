package io.mkey4j.ksm.internal.hit;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/**
 * Where the users of entries say which they use, without writing to anything that other users read.
 * A slot holds 0 or an entry's tag.
 *
 * <p>A hit fills a slot and then checks that its entry is still enabled. Disabling sets that flag
 * and then looks through the slots, so one of the two always sees the other. A slot that is found
 * is marked as counted, which tells whoever empties it to end that count.
 */
public class Slots {
  private static final VarHandle TAGS = MethodHandles.arrayElementVarHandle(int[].class);
  private static final int COUNTED = Integer.MIN_VALUE;

  // At each end it keeps other threads' objects off the slots' cache lines.
  private static final int GAP = 16;

  /** Stands for these slots in an entry's sets. Several may share one. */
  public final long bit;

  private final int[] tags;

  protected Slots(int count, long bit) {
    this.tags = new int[count + 2 * GAP];
    this.bit = bit;
  }

  /** Fills a slot, unless it is in use. */
  public final boolean fill(int slot, int tag) {
    return TAGS.compareAndSet(tags, GAP + slot, 0, tag);
  }

  /** Empties a slot, and returns what it held: less than 0 if it has been counted. */
  public final int empty(int slot) {
    return (int) TAGS.getAndSet(tags, GAP + slot, 0);
  }

  public static int tagOf(int counted) {
    return counted & ~COUNTED;
  }

  public final int tagAt(int slot) {
    return (int) TAGS.getVolatile(tags, GAP + slot);
  }

  /** Marks a slot as counted if it has the tag of a disabled entry. It needs the cache's lock. */
  public final boolean count(int slot, int tag) {
    return tagAt(slot) == tag && TAGS.compareAndSet(tags, GAP + slot, tag, tag | COUNTED);
  }
}
