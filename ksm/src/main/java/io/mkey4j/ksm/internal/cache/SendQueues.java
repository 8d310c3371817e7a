package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.hit.Tags;
import io.mkey4j.verbs.Access;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The slots of a domain's send queues. Each may hold the entries of any cache of that domain. */
public final class SendQueues {
  /** A cache of memory that is not the host's. */
  public interface Foreign {
    /** Its hits on attached ranges need no further check. */
    RegionCache cache();

    /** Null if the range is not its memory. */
    @Nullable Lease acquireIfOurs(long address, long length, Access access);
  }

  /** Shared, since a slot must tell the entries of those caches apart. */
  final Tags<LeaseCount> tags = new Tags<>();

  // Replaced whole, so that a hit can walk it with no lock and no iterator.
  @SuppressWarnings("VolatileArrayField")
  volatile Foreign[] foreign = {};

  private record Block(QueueSlots slots, int number) {}

  // The blocks that may be in use, by their queue's bit: a search passes over the queues that never
  // used an entry.
  @GuardedBy("this")
  private final Map<Long, Set<Block>> searched = new HashMap<>();

  @GuardedBy("this")
  private final Set<QueueSlots> open = new HashSet<>();

  @GuardedBy("this")
  private int opened;

  @GuardedBy("this")
  private long hitsOfClosed;

  public synchronized void add(Foreign cache) {
    foreign = Stream.concat(Stream.of(foreign), Stream.of(cache)).toArray(Foreign[]::new);
  }

  public synchronized void remove(Foreign cache) {
    foreign = Stream.of(foreign).filter(other -> !other.equals(cache)).toArray(Foreign[]::new);
  }

  synchronized QueueSlots open(int depth) {
    QueueSlots slots = new QueueSlots(this, depth, 1L << (opened++ & (Long.SIZE - 1)));
    searched.computeIfAbsent(slots.bit, unused -> new LinkedHashSet<>());
    open.add(slots);
    return slots;
  }

  /** Makes searches look at a block from now on. */
  synchronized void search(QueueSlots slots, int block) {
    if (!slots.isClosed()) {
      requireNonNull(searched.get(slots.bit)).add(new Block(slots, block));
      slots.setSearched(block, true);
    }
  }

  synchronized void markClosed(QueueSlots slots) {
    slots.markClosed();
  }

  /** Comes once its slots are empty. */
  synchronized void close(QueueSlots slots) {
    hitsOfClosed += open.remove(slots) ? slots.hits() : 0;
    requireNonNull(searched.get(slots.bit)).removeIf(block -> block.slots.equals(slots));
  }

  /** Marks the slots that hold a disabled entry as counted, and returns how many they are. */
  synchronized int count(EntryRef ref) {
    int found = 0;
    for (long rest = open.isEmpty() ? 0 : ref.users(); rest != 0; rest &= rest - 1) {
      Set<Block> blocks = searched.getOrDefault(Long.lowestOneBit(rest), Set.of());
      for (Iterator<Block> each = blocks.iterator(); each.hasNext(); ) {
        Block block = each.next();
        if (block.slots.skipIfEmpty(block.number)) {
          each.remove();
        } else {
          found += block.slots.count(block.number, ref);
        }
      }
    }
    return found;
  }

  synchronized long hits() {
    return hitsOfClosed + open.stream().mapToLong(QueueSlots::hits).sum();
  }
}
