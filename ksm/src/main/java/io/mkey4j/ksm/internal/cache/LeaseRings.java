package io.mkey4j.ksm.internal.cache;

import io.mkey4j.verbs.internal.util.Stripes;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.ObjIntConsumer;
import java.util.stream.Stream;

/**
 * Where leases say which entry they use, without writing to anything that other threads read.
 *
 * <p>Threads map to stripes by their ids, so none leaves anything behind. A stripe has a ring of
 * slots, and gets a larger one when that is crowded. A slot holds a stamp: a generation above an
 * {@link EntryRef}'s tag, or above 0 if it is free. The generation makes a second close harmless.
 *
 * <p>A hit stamps a slot and then checks that its entry is still enabled. Disabling sets that flag
 * and then looks through the rings, so one of the two always sees the other.
 */
final class LeaseRings {
  /** A ring in which no stamp is ever found, for leases that are counted under the lock. */
  static final long[] NONE = new long[1];

  static final long NO_STAMP = -1;

  static final int FULL = -1;

  private static final VarHandle WORD = MethodHandles.arrayElementVarHandle(long[].class);
  private static final long GENERATION = 1L << Integer.SIZE;
  private static final int FIRST_SLOTS = 256;
  private static final int MAX_SLOTS = 4096;
  private static final int GROWTH = 4;
  private static final int PROBES = 16;

  // A slot is its stamp, then the hits that it has served. A gap at each end of a ring keeps
  // neighbours in the heap off its cache lines, and the ring's own two words are in the first.
  private static final int WIDTH = 2;
  private static final int GAP = 16;
  private static final int NUMBER = GAP - 2;
  private static final int CURSOR = GAP - 1;

  private final long[][] current;
  private final List<List<long[]>> byStripe;
  private int ringCount;

  /** {@code stripes} is a power of two up to 64. */
  LeaseRings(int stripes) {
    current = new long[stripes][];
    Arrays.fill(current, NONE);
    byStripe = Stream.<List<long[]>>generate(ArrayList::new).limit(stripes).toList();
  }

  int stripe() {
    return Stripes.current(current.length);
  }

  long[] ring(int stripe) {
    return current[stripe];
  }

  /** The next slot that looks free, or {@link #FULL}. */
  static int nextFree(long[] ring) {
    int mask = ring.length - 2 * GAP - 1;
    for (int probe = 0; probe < PROBES && mask > 0; probe++) {
      int slot = GAP + ((int) ring[CURSOR] & mask);
      ring[CURSOR] += WIDTH;
      if ((int) ring[slot] == 0) {
        return slot;
      }
    }
    return FULL;
  }

  /** Returns the stamp, or 0 if another thread of the stripe has taken the slot. */
  static long stamp(long[] ring, int slot, int tag) {
    long free = ring[slot] & -GENERATION;
    return WORD.compareAndSet(ring, slot, free, free | tag) ? free | tag : 0;
  }

  /** For whoever has stamped the slot. */
  static void countHit(long[] ring, int slot) {
    ring[slot + 1]++;
  }

  static boolean has(long[] ring, int slot, long stamp) {
    return (long) WORD.getVolatile(ring, slot) == stamp;
  }

  /** Frees the slot if it still has the stamp. */
  static boolean free(long[] ring, int slot, long stamp) {
    return WORD.compareAndSet(ring, slot, stamp, (stamp & -GENERATION) + GENERATION);
  }

  /** What tells one lease from every other. This and all below need the cache's lock. */
  static long idOf(long[] ring, int slot, long stamp) {
    return slot == 0 ? 0 : (stamp & -GENERATION) | ring[NUMBER] << Short.SIZE | slot;
  }

  /** Gives this thread's stripe a ring, or a larger one, up to a size that is quick to search. */
  void makeRoom() {
    long[] ring = current[stripe()];
    int slots = ring.length == NONE.length ? FIRST_SLOTS : (ring.length - 2 * GAP) / WIDTH * GROWTH;
    if (slots <= MAX_SLOTS) {
      long[] larger = new long[slots * WIDTH + 2 * GAP];
      larger[NUMBER] = ringCount++;
      byStripe.get(stripe()).add(larger);
      current[stripe()] = larger;
    }
  }

  /** Frees the slots of a disabled entry, and adds the ids of their leases. */
  void takeOver(EntryRef ref, Set<Long> leases) {
    for (long rest = ref.stripes(); rest != 0; rest &= rest - 1) {
      for (long[] ring : byStripe.get(Long.numberOfTrailingZeros(rest))) {
        for (int slot = GAP; slot < ring.length - GAP; slot += WIDTH) {
          long stamp = (long) WORD.getVolatile(ring, slot);
          if ((int) stamp == ref.tag && free(ring, slot, stamp)) {
            leases.add(idOf(ring, slot, stamp));
          }
        }
      }
    }
  }

  /** The tag of each open lease, by its id. */
  Map<Long, Integer> open() {
    Map<Long, Integer> tags = new HashMap<>();
    forEachSlot(
        (ring, slot) -> {
          long stamp = (long) WORD.getVolatile(ring, slot);
          if ((int) stamp != 0) {
            tags.put(idOf(ring, slot, stamp), (int) stamp);
          }
        });
    return tags;
  }

  long hits() {
    long[] sum = {0};
    forEachSlot((ring, slot) -> sum[0] += ring[slot + 1]);
    return sum[0];
  }

  private void forEachSlot(ObjIntConsumer<long[]> action) {
    for (List<long[]> rings : byStripe) {
      for (long[] ring : rings) {
        for (int slot = GAP; slot < ring.length - GAP; slot += WIDTH) {
          action.accept(ring, slot);
        }
      }
    }
  }
}
