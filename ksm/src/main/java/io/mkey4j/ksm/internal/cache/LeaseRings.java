package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Stripes;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The {@link Slots} of leases. Threads map to stripes by their ids, so none leaves anything behind.
 * A stripe has a ring, of which it uses more when it is crowded. A ticket names a ring and a slot.
 */
final class LeaseRings {
  private static final int FIRST_SLOTS = 256;
  private static final int SLOT_BITS = 12;
  private static final int MAX_SLOTS = 1 << SLOT_BITS;
  private static final int GROWTH = 4;
  private static final int PROBES = 16;

  /** One stripe's slots. Threads that share it may lose steps of the cursor, which is harmless. */
  static final class Ring extends Slots {
    // No entry admits it, and its one slot is never free.
    private static final Ring NONE = new Ring();

    private final int firstTicket;
    // Only whoever has just filled a slot writes its count.
    private final long[] hits;
    private volatile int mask;

    // The padding keeps neighbours in the heap off the cursor's cache line.
    @SuppressWarnings({"unused", "MultiVariableDeclaration"})
    private long p1, p2, p3, p4, p5, p6, p7, cursor, q1, q2, q3, q4, q5, q6, q7;

    private Ring() {
      super(1, 0);
      firstTicket = 0;
      hits = new long[0];
      fill(0, -1);
    }

    private Ring(int stripe) {
      super(MAX_SLOTS, 1L << stripe);
      firstTicket = stripe << SLOT_BITS;
      hits = new long[MAX_SLOTS];
    }

    int next() {
      return (int) cursor++ & mask;
    }

    /** The next slot that looks free, or -1 if the ring is crowded. */
    int nextFree() {
      for (int probe = 0; probe < PROBES; probe++) {
        int slot = next();
        if (tagAt(slot) == 0) {
          return slot;
        }
      }
      return -1;
    }

    /** A lease in the slot, or null if that is in use or the entry has been disabled. */
    @Nullable Lease take(
        int slot,
        EntryRef ref,
        long address,
        long length,
        Access access,
        @Nullable ByteBuffer buffer,
        boolean mayWait) {
      if (!fill(slot, ref.tag)) {
        return null;
      }
      Lease lease = null;
      try {
        if (!ref.isDisabled()) {
          lease = new BackedLease(ref, firstTicket + slot, address, length, access, buffer);
          hits[slot]++;
        }
        return lease;
      } finally {
        if (lease == null) {
          ref.abandon(firstTicket + slot, mayWait);
        }
      }
    }
  }

  private final Ring[] rings;

  /** {@code stripes} is a power of two up to 64. */
  LeaseRings(int stripes) {
    rings = new Ring[stripes];
    Arrays.fill(rings, Ring.NONE);
  }

  Ring current() {
    return rings[Stripes.current(rings.length)];
  }

  /** As {@link Slots#empty}. */
  int empty(int ticket) {
    return rings[ticket >>> SLOT_BITS].empty(ticket & (MAX_SLOTS - 1));
  }

  /**
   * Grows this thread's ring, up to a size that is quick to search. This and all below need the
   * cache's lock.
   */
  void makeRoom() {
    int stripe = Stripes.current(rings.length);
    if (rings[stripe].bit == 0) {
      rings[stripe] = new Ring(stripe);
    }
    Ring ring = rings[stripe];
    ring.mask = Math.max(FIRST_SLOTS, Math.min((ring.mask + 1) * GROWTH, MAX_SLOTS)) - 1;
  }

  /** Marks the leases on a disabled entry as counted, and returns how many they are. */
  int count(EntryRef ref) {
    int leases = 0;
    for (Ring ring : rings) {
      int last = (ref.users() & ring.bit) == 0 ? -1 : ring.mask;
      for (int slot = 0; slot <= last; slot++) {
        leases += ring.count(slot, ref.tag) ? 1 : 0;
      }
    }
    return leases;
  }

  /** The tag of each lease that is not counted, by its ticket. */
  Map<Integer, Integer> open() {
    Map<Integer, Integer> tags = new HashMap<>();
    for (Ring ring : rings) {
      for (int slot = 0; slot <= ring.mask; slot++) {
        int tag = ring.tagAt(slot);
        if (tag > 0) {
          tags.put(ring.firstTicket + slot, tag);
        }
      }
    }
    return tags;
  }

  long hits() {
    return Stream.of(rings).flatMapToLong(ring -> Arrays.stream(ring.hits)).sum();
  }
}
