package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.internal.hit.Slots;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The {@link Slots} of one send queue, as the caches see them. They are searched in blocks, and
 * only in those that have been used since a search last found them empty.
 */
final class QueueSlots extends Slots {
  /**
   * The tag of a slot that holds a lease, after a miss or a hit that took the lock. No entry has
   * it.
   */
  static final int LEASE = Integer.MIN_VALUE;

  static final int BLOCK_BITS = 6;
  private static final VarHandle LONGS = MethodHandles.arrayElementVarHandle(long[].class);

  final int depth;

  /** For each slot its lease, or else its buffer, if any. */
  final @Nullable Object[] kept;

  private final SendQueues queues;
  private volatile boolean closed;

  /** For each block, this queue's bit while it is open and the block is searched; otherwise 0. */
  private final long[] blockBits;

  /** The same for all blocks at once, which saves a busy queue's hits the array. */
  private volatile long bitOfAll;

  private int searchedBlocks;

  // Alone on its cache line, which a releasing thread then never needs.
  @SuppressWarnings({"unused", "MultiVariableDeclaration"})
  private long p1, p2, p3, p4, p5, p6, p7, hits, q1, q2, q3, q4, q5, q6, q7;

  /** What a counted slot keeps reachable, so that it is not taken for a dropped lease. */
  @GuardedBy("this")
  private final Map<Long, EntryRef> counted = new HashMap<>();

  QueueSlots(SendQueues queues, int depth, long bit) {
    super(depth, bit);
    this.depth = depth;
    this.queues = queues;
    this.blockBits = new long[((depth - 1) >> BLOCK_BITS) + 1];
    this.kept = new Object[depth];
  }

  /** Only the acquiring thread calls it. */
  void countHit() {
    hits++;
  }

  long hits() {
    return hits;
  }

  /** What an entry must admit for a hit in a slot that has just been filled; none admits 0. */
  long bitOf(int slot) {
    long ofAll = bitOfAll;
    return ofAll != 0 ? ofAll : (long) LONGS.getVolatile(blockBits, slot >> BLOCK_BITS);
  }

  /** It needs the monitor of the queues. */
  void setSearched(int block, boolean searched) {
    long now = searched && !closed ? bit : 0;
    long before = (long) LONGS.getAndSet(blockBits, block, now);
    searchedBlocks += (now != 0 ? 1 : 0) - (before != 0 ? 1 : 0);
    bitOfAll = searchedBlocks == blockBits.length ? bit : 0;
  }

  /** It needs that monitor too. */
  void markClosed() {
    closed = true;
    for (int block = 0; block < blockBits.length; block++) {
      setSearched(block, false);
    }
  }

  boolean isClosed() {
    return closed;
  }

  boolean isInRange(int slot) {
    return slot >= 0 && slot < kept.length;
  }

  /** Says false, with the slot empty, if the entry has been disabled or this is closed. */
  boolean take(int slot, EntryRef ref) {
    fillFree(slot, ref.tag);
    try {
      if (bitOf(slot) == 0) {
        queues.search(this, slot >> BLOCK_BITS);
      }
    } catch (Throwable e) {
      release(slot);
      throw e;
    }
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

  /** Marks a block's slots that hold a disabled entry as counted, and returns how many they are. */
  synchronized int count(int block, EntryRef ref) {
    int found = 0;
    for (int slot = block << BLOCK_BITS; slot < endOf(block); slot++) {
      if (count(slot, ref.tag)) {
        found++;
        counted.put(key(slot, ref.tag), ref);
      }
    }
    return found;
  }

  /**
   * Stops searching a block if it is empty, and says so. A hit fills its slot and then reads the
   * bit; this clears the bit and then reads the slots. So one of the two sees the other.
   */
  boolean skipIfEmpty(int block) {
    if (!isEmpty(block)) {
      return false;
    }
    setSearched(block, false);
    boolean empty = isEmpty(block);
    setSearched(block, !empty);
    return empty;
  }

  private boolean isEmpty(int block) {
    for (int slot = block << BLOCK_BITS; slot < endOf(block); slot++) {
      if (tagAt(slot) != 0) {
        return false;
      }
    }
    return true;
  }

  private int endOf(int block) {
    return Math.min(depth, (block + 1) << BLOCK_BITS);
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
