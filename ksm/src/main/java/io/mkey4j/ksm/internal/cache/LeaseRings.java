package io.mkey4j.ksm.internal.cache;

import io.mkey4j.verbs.internal.util.Stripes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Where leases say which entry they use, without writing to anything that other threads read.
 *
 * <p>Threads map to stripes by their ids, so none leaves anything behind. A stripe has a ring of
 * {@link LeaseSlot}s, which grows when it is crowded.
 *
 * <p>A hit takes a slot and then checks that its entry is still enabled. Disabling sets that flag
 * and then looks through the rings, so one of the two always sees the other.
 */
final class LeaseRings {
  private static final int FIRST_SLOTS = 256;
  private static final int MAX_SLOTS = 4096;
  private static final int GROWTH = 4;
  private static final int PROBES = 16;

  /** One stripe's slots. Threads that share it may lose steps of the cursor, which is harmless. */
  static final class Ring {
    final long stripeBit;
    private volatile LeaseSlot[] slots = {LeaseSlot.NONE};

    // The padding keeps neighbours in the heap off the cursor's cache line.
    @SuppressWarnings({"unused", "MultiVariableDeclaration"})
    private long p1, p2, p3, p4, p5, p6, p7, cursor, q1, q2, q3, q4, q5, q6, q7;

    private Ring(int stripe) {
      stripeBit = 1L << stripe;
    }

    LeaseSlot next() {
      LeaseSlot[] all = slots;
      return all[(int) cursor++ & (all.length - 1)];
    }

    /** The next slot that looks free, or {@link LeaseSlot#NONE} if the ring is crowded. */
    LeaseSlot nextFree() {
      for (int probe = 0; probe < PROBES; probe++) {
        LeaseSlot slot = next();
        if (LeaseSlot.tagOf(slot.stamp()) == 0) {
          return slot;
        }
      }
      return LeaseSlot.NONE;
    }
  }

  private final Ring[] rings;
  private final List<LeaseSlot> allSlots = new ArrayList<>();

  /** {@code stripes} is a power of two up to 64. */
  LeaseRings(int stripes) {
    rings = new Ring[stripes];
    Arrays.setAll(rings, Ring::new);
  }

  Ring current() {
    return rings[Stripes.current(rings.length)];
  }

  /**
   * Grows this thread's ring, up to a size that is quick to search. This and all below need the
   * cache's lock.
   */
  void makeRoom() {
    Ring ring = current();
    int had = ring.slots[0] == LeaseSlot.NONE ? 0 : ring.slots.length;
    if (had < MAX_SLOTS) {
      LeaseSlot[] larger = Arrays.copyOf(ring.slots, Math.max(FIRST_SLOTS, had * GROWTH));
      for (int i = had; i < larger.length; i++) {
        larger[i] = new LeaseSlot(allSlots.size() + 1);
        allSlots.add(larger[i]);
      }
      ring.slots = larger;
    }
  }

  /** Frees the slots of a disabled entry, and adds the ids of their leases. */
  void takeOver(EntryRef ref, Set<Long> leases) {
    for (long rest = ref.stripes(); rest != 0; rest &= rest - 1) {
      for (LeaseSlot slot : rings[Long.numberOfTrailingZeros(rest)].slots) {
        long stamp = slot.stamp();
        if (LeaseSlot.tagOf(stamp) == ref.tag && slot.free(stamp)) {
          leases.add(slot.idOf(stamp));
        }
      }
    }
  }

  /** The tag of each open lease, by its id. */
  Map<Long, Integer> open() {
    Map<Long, Integer> tags = new HashMap<>();
    for (LeaseSlot slot : allSlots) {
      long stamp = slot.stamp();
      if (LeaseSlot.tagOf(stamp) != 0) {
        tags.put(slot.idOf(stamp), LeaseSlot.tagOf(stamp));
      }
    }
    return tags;
  }

  long hits() {
    return allSlots.stream().mapToLong(slot -> slot.hits).sum();
  }
}
