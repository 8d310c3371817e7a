package io.mkey4j.ksm.internal.cache;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Lets a lease protect its entry without writing to anything that other threads use.
 *
 * <p>Threads map to stripes of four slots. A lease puts its entry's id in a slot with one
 * compare-and-set, and then checks that the entry is not retired. Retiring marks the entry first
 * and then scans the slots, so one of the two always sees the other. A slot that the scan finds is
 * handed a counted reference, which whoever frees the slot drops.
 *
 * <p>A slot's value is its ticket: from the top, a generation, the slot's position, the handed flag
 * and the id, which is 0 when free. The generation makes a second close harmless.
 */
final class Hazards {
  static final long NONE = 0;

  private static final VarHandle SLOT = MethodHandles.arrayElementVarHandle(long[].class);
  private static final int SLOTS = 4;

  // Slots, then their hit counters, then padding: two cache lines.
  private static final int STRIDE = 16;
  private static final long ID = (1L << 31) - 1;
  private static final long HANDED = 1L << 31;
  private static final int POSITION_BITS = 12;
  private static final long GENERATION = 1L << (Integer.SIZE + POSITION_BITS);

  private final int stripeMask;
  private final long[] words;
  private final @Nullable Entry[] handed;

  Hazards(int stripes) {
    stripeMask = stripes - 1;
    // The first stripe is left out: it shares a line with the array's length, which all threads
    // read.
    words = new long[(stripes + 1) * STRIDE];
    handed = new Entry[words.length];
    forEachSlot(position -> words[position] = (long) position << Integer.SIZE);
  }

  /** Returns the ticket, or {@link #NONE} if this thread's slots are taken. */
  long claim(Entry entry) {
    long ticket = claimAt(firstSlot(), entry);
    return ticket != NONE ? ticket : SlowPaths.claim(this, entry);
  }

  long claimAny(Entry entry) {
    long ticket = NONE;
    for (int slot = 1; slot < SLOTS && ticket == NONE; slot++) {
      ticket = claimAt(firstSlot() + slot, entry);
    }
    return ticket;
  }

  private int firstSlot() {
    return (((int) Thread.currentThread().getId() & stripeMask) + 1) * STRIDE;
  }

  private long claimAt(int position, Entry entry) {
    // A plain read will do, because the compare-and-set checks it.
    long free = words[position] & ~(ID | HANDED);
    return SLOT.compareAndSet(words, position, free, free | entry.id) ? free | entry.id : NONE;
  }

  /** Only the ticket's holder calls this, so the count needs no atomic update. */
  void countHit(long ticket) {
    words[position(ticket) + SLOTS]++;
  }

  /** Frees the slot, unless it was handed a reference or freed before. */
  boolean free(long ticket) {
    return SLOT.compareAndSet(words, position(ticket), ticket, freed(ticket));
  }

  /** After {@link #free} failed: the entry whose reference the caller drops. Needs the lock. */
  @Nullable Entry freeHanded(long ticket) {
    int position = position(ticket);
    if (!SLOT.compareAndSet(words, position, ticket | HANDED, freed(ticket))) {
      return null;
    }
    // Ids are reused, so a claim that lost the race with retirement may be handed another entry.
    Entry entry = handed[position];
    handed[position] = null;
    return entry;
  }

  /** Gives each slot that holds a retired entry a counted reference. Needs the lock. */
  void handOver(Entry entry) {
    forEachSlot(
        position -> {
          long ticket = (long) SLOT.getVolatile(words, position);
          if ((ticket & (ID | HANDED)) == entry.id
              && SLOT.compareAndSet(words, position, ticket, ticket | HANDED)) {
            entry.retain();
            handed[position] = entry;
          }
        });
  }

  boolean holds(Entry entry) {
    return sum(position -> ((long) SLOT.getVolatile(words, position) & ID) == entry.id ? 1 : 0) > 0;
  }

  long hits() {
    return sum(position -> (long) SLOT.getOpaque(words, position + SLOTS));
  }

  private long sum(java.util.function.IntToLongFunction ofSlot) {
    long[] sum = new long[1];
    forEachSlot(position -> sum[0] += ofSlot.applyAsLong(position));
    return sum[0];
  }

  private void forEachSlot(IntConsumer action) {
    for (int stripe = STRIDE; stripe < words.length; stripe += STRIDE) {
      for (int position = stripe; position < stripe + SLOTS; position++) {
        action.accept(position);
      }
    }
  }

  private static int position(long ticket) {
    return (int) (ticket >>> Integer.SIZE) & ((1 << POSITION_BITS) - 1);
  }

  private static long freed(long ticket) {
    return (ticket & ~ID) + GENERATION;
  }
}
