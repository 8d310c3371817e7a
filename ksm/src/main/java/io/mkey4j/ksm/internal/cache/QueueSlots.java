package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import java.lang.ref.Reference;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import static java.util.Objects.requireNonNull;

/**
 * The {@link Slots} of one send queue, as the caches see them. A slot has no object that knows its
 * entry, so whoever counts one leaves the entry here for its release. The monitor guards those.
 */
final class QueueSlots extends Slots {
  /** The tag of a slot that holds a lease, after a miss or a hit that took the lock. No entry has it. */
  static final int LEASE = Integer.MAX_VALUE;

  private static final int HITS_AT = 8;

  final int depth;
  /** For each slot its lease, or else its buffer, if any. */
  final @Nullable Object[] kept;

  volatile boolean closed;
  // Alone on its cache line, which a releasing thread then never needs.
  private final long[] hits = new long[2 * HITS_AT + 1];
  private final Map<Long, EntryRef> counted = new HashMap<>();

  QueueSlots(int depth, long bit) {
    super(depth, bit);
    this.depth = depth;
    this.kept = new Object[depth];
  }

  /** Only the acquiring thread calls it. */
  void countHit() {
    hits[HITS_AT]++;
  }

  long hits() {
    return hits[HITS_AT];
  }

  void release(int slot) {
    Object held = kept[slot];
    if (held != null) {
      kept[slot] = null;
    }
    int tag = empty(slot);
    if (tag < 0) {
      takeCounted(slot, tagOf(tag)).giveBack(Backing.NO_TICKET, 0);
    } else if (held instanceof BackedLease lease) {
      lease.close();
    }
    Reference.reachabilityFence(held);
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

  private synchronized EntryRef takeCounted(int slot, int tag) {
    return requireNonNull(counted.remove(key(slot, tag)));
  }

  // The slot may be filled and counted again before its release has come here.
  private static long key(int slot, int tag) {
    return (long) slot << Integer.SIZE | tag;
  }
}
