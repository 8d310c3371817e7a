package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.hit.Tags;
import io.mkey4j.verbs.Access;
import java.util.HashMap;
import java.util.HashSet;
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
  final Tags tags = new Tags();

  // Replaced whole, so that a hit can walk it with no lock and no iterator.
  @SuppressWarnings("VolatileArrayField")
  volatile Foreign[] foreign = {};

  // By their bit, so that a search passes over the queues that never used an entry.
  private final Map<Long, Set<QueueSlots>> open = new HashMap<>();
  private int opened;
  private long hitsOfClosed;

  public synchronized void add(Foreign cache) {
    foreign = Stream.concat(Stream.of(foreign), Stream.of(cache)).toArray(Foreign[]::new);
  }

  public synchronized void remove(Foreign cache) {
    foreign = Stream.of(foreign).filter(other -> !other.equals(cache)).toArray(Foreign[]::new);
  }

  synchronized QueueSlots open(int depth) {
    QueueSlots slots = new QueueSlots(depth, 1L << (opened++ & (Long.SIZE - 1)));
    open.computeIfAbsent(slots.bit, unused -> new HashSet<>()).add(slots);
    return slots;
  }

  /** Comes once its slots are empty. */
  synchronized void close(QueueSlots slots) {
    hitsOfClosed += requireNonNull(open.get(slots.bit)).remove(slots) ? slots.hits() : 0;
  }

  /** Marks the slots that hold a disabled entry as counted, and returns how many they are. */
  synchronized int count(EntryRef ref) {
    int found = 0;
    for (long rest = open.isEmpty() ? 0 : ref.users(); rest != 0; rest &= rest - 1) {
      for (QueueSlots slots : open.getOrDefault(Long.lowestOneBit(rest), Set.of())) {
        found += slots.count(ref);
      }
    }
    return found;
  }

  synchronized long hits() {
    return hitsOfClosed
        + open.values().stream().flatMap(Set::stream).mapToLong(QueueSlots::hits).sum();
  }
}
