package io.mkey4j.ksm.internal.cache;

import java.util.Arrays;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Lets a lease protect its entry without writing to anything that other threads use.
 *
 * <p>Threads map to stripes of four slots. A lease puts its entry's id in a slot, and then checks
 * that the entry is still published. Retiring unpublishes first and then scans the slots, so one of
 * the two always sees the other. A slot that the scan finds is handed a counted reference, which
 * whoever frees the slot drops.
 */
final class HazardSlots {
  private static final int PER_STRIPE = 4;

  final Slot[] slots;

  HazardSlots(RegionCache cache, int stripes) {
    slots = new Slot[stripes * PER_STRIPE];
    Arrays.setAll(slots, unused -> new Slot.Padded(cache));
  }

  /** This thread's first slot. */
  static Slot first(Slot[] slots) {
    return slots[stripe() & (slots.length - 1)];
  }

  /** Claims any of this thread's slots; null if all are taken. */
  @Nullable Slot claim(int id) {
    for (int i = 0; i < PER_STRIPE; i++) {
      Slot slot = slots[(stripe() + i) & (slots.length - 1)];
      if (slot.claim(id)) {
        return slot;
      }
    }
    return null;
  }

  /** Gives each slot that holds a retired entry a counted reference. Needs the cache's lock. */
  void handOver(Entry entry) {
    for (Slot slot : slots) {
      if (slot.markHanded(entry.id)) {
        entry.retain();
        slot.handed = entry;
      }
    }
  }

  boolean holds(Entry entry) {
    for (Slot slot : slots) {
      if ((slot.state() & Slot.ID) == entry.id) {
        return true;
      }
    }
    return false;
  }

  long hits() {
    return Stream.of(slots).mapToLong(slot -> slot.hits).sum();
  }

  private static int stripe() {
    return (int) Thread.currentThread().getId() * PER_STRIPE;
  }
}
