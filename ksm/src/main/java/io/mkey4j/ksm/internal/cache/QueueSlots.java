package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import java.lang.ref.Reference;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The {@link Slots} of one send queue, as the caches see them. A slot has no object that knows its
 * entry, so whoever counts one leaves the entry here for its release. The monitor guards those.
 */
final class QueueSlots extends Slots {
  /**
   * The tag of a slot that holds a lease, after a miss or a hit that took the lock. No entry has
   * it.
   */
  static final int LEASE = Integer.MIN_VALUE;

  final int depth;

  /** For each slot its lease, or else its buffer, if any. */
  final @Nullable Object[] kept;

  private volatile long bitWhileOpen;
  // Alone on its cache line, which a releasing thread then never needs.
  @SuppressWarnings({"unused", "MultiVariableDeclaration"})
  private long p1, p2, p3, p4, p5, p6, p7, hits, q1, q2, q3, q4, q5, q6, q7;

  private final Map<Long, EntryRef> counted = new HashMap<>();

  QueueSlots(int depth, long bit) {
    super(depth, bit);
    this.depth = depth;
    this.bitWhileOpen = bit;
    this.kept = new Object[depth];
  }

  /** Only the acquiring thread calls it. */
  void countHit() {
    hits++;
  }

  long hits() {
    return hits;
  }

  /** 0 once this is closed, which no entry admits. */
  long bitWhileOpen() {
    return bitWhileOpen;
  }

  void markClosed() {
    bitWhileOpen = 0;
  }

  boolean isClosed() {
    return bitWhileOpen == 0;
  }

  boolean isInRange(int slot) {
    return slot >= 0 && slot < kept.length;
  }

  /** Says false, with the slot empty, if the entry has been disabled or this is closed. */
  boolean take(int slot, EntryRef ref) {
    fillFree(slot, ref.tag);
    if (!ref.isDisabled() && !isClosed()) {
      return true;
    }
    release(slot);
    return false;
  }

  void fillFree(int slot, int tag) {
    checkRange(slot);
    if (!fill(slot, tag)) {
      throw new IllegalStateException(
          "slot " + slot + " is in use: release it once its request has completed");
    }
  }

  void release(int slot) {
    checkRange(slot);
    Object held = kept[slot];
    if (held != null) {
      kept[slot] = null;
    }
    try {
      int tag = empty(slot);
      if (tag < 0 && tag != LEASE) {
        takeCounted(slot, tagOf(tag)).giveBack(Backing.NO_TICKET, 0);
      } else if (held instanceof BackedLease lease) {
        // Whatever the tag: of two that race here, one may get the lease and the other its tag.
        lease.close();
      }
    } finally {
      Reference.reachabilityFence(held);
    }
  }

  /** Marks the slots that hold a disabled entry as counted, and returns how many they are. */
  synchronized int count(EntryRef ref) {
    int found = 0;
    for (int slot = 0; slot < depth; slot++) {
      if (count(slot, ref.tag)) {
        found++;
        counted.put(key(slot, ref.tag), ref);
      }
    }
    return found;
  }

  private void checkRange(int slot) {
    if (!isInRange(slot)) {
      throw new IllegalArgumentException("slot %s is outside 0 to %s".formatted(slot, depth - 1));
    }
  }

  private synchronized EntryRef takeCounted(int slot, int tag) {
    return requireNonNull(counted.remove(key(slot, tag)));
  }

  // The slot may be filled and counted again before its release has come here.
  private static long key(int slot, int tag) {
    return (long) slot << Integer.SIZE | tag;
  }
}
