package io.mkey4j.ksm.internal.cache;

import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/**
 * Where one lease at a time says which entry it uses. Its stamp is a generation above an {@link
 * EntryRef}'s tag, or above 0 while it is free. The generation makes a second close harmless.
 */
final class LeaseSlot {
  /** A slot that is never free and never has {@link #NO_STAMP}, for leases that are in no ring. */
  static final LeaseSlot NONE = new LeaseSlot(0, -1);

  static final long NO_STAMP = 0;

  private static final VarHandle STAMP = Handles.field(MethodHandles.lookup(), "stamp", long.class);
  private static final long GENERATION = 1L << Integer.SIZE;

  private final int number;
  private volatile long stamp;

  /** The hits that it has served. Only whoever has just taken the slot writes this. */
  long hits;

  /** A free slot, whose positive number is unique in its cache. */
  LeaseSlot(int number) {
    this(number, 0);
  }

  private LeaseSlot(int number, long stamp) {
    this.number = number;
    this.stamp = stamp;
  }

  /** The stamp that its next lease on an entry would have. */
  long nextStamp(int tag) {
    return (stamp & -GENERATION) | tag;
  }

  /** Takes the slot, unless it is in use or has been since {@link #nextStamp}. */
  boolean take(long next) {
    return STAMP.compareAndSet(this, next & -GENERATION, next);
  }

  /** Frees the slot if it still has the stamp. */
  boolean free(long taken) {
    return STAMP.compareAndSet(this, taken, (taken & -GENERATION) + GENERATION);
  }

  long stamp() {
    return stamp;
  }

  static int tagOf(long stamp) {
    return (int) stamp;
  }

  /** What tells one lease from every other. It is 0 for a lease that is in no ring. */
  long idOf(long taken) {
    return (taken & -GENERATION) | number;
  }
}
