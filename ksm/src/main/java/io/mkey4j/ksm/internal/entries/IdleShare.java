package io.mkey4j.ksm.internal.entries;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.internal.spi.Footprint;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The allocations of one device that idle entries keep alive, in all of the process's caches. Each
 * counts once and whole, and the one that was used longest ago is let go first.
 *
 * <p>A hit does not come here, so an entry counts until eviction finds it in use.
 */
final class IdleShare {
  private static final Map<Object, IdleShare> BY_DEVICE = new ConcurrentHashMap<>();

  private record Held(Object id, long bytes, Set<Entry> entries) {}

  /** In order of access. */
  @GuardedBy("this")
  private final Map<Object, Held> held = new LinkedHashMap<>(16, 0.75f, true);

  @GuardedBy("this")
  private final Map<Entry, List<Held>> byEntry = new HashMap<>();

  @GuardedBy("this")
  private long bytes;

  private IdleShare() {}

  static IdleShare of(Footprint footprint) {
    return BY_DEVICE.computeIfAbsent(footprint.device(), device -> new IdleShare());
  }

  /** Counts an entry that has just become idle, or makes it the newest. */
  synchronized void add(Entry entry, Footprint footprint) {
    remove(entry);
    List<Held> allocations = new ArrayList<>(footprint.parts().size());
    byEntry.put(entry, allocations);
    for (Footprint.Part part : footprint.parts()) {
      Held allocation = held.get(part.id());
      if (allocation == null) {
        allocation = new Held(part.id(), part.bytes(), new HashSet<>());
        held.put(part.id(), allocation);
        bytes += part.bytes();
      }
      allocations.add(allocation);
      allocation.entries.add(entry);
    }
  }

  synchronized void remove(Entry entry) {
    for (Held allocation : Objects.requireNonNullElse(byEntry.remove(entry), List.<Held>of())) {
      allocation.entries.remove(entry);
      if (allocation.entries.isEmpty()) {
        forget(allocation);
      }
    }
  }

  /** Evicts until no more than {@code limit} bytes are kept alive. No monitor may be held. */
  void trim(long limit) {
    // Each allocation that was hit gets a second chance, but only for one round.
    for (int chances = allocations(); ; chances--) {
      List<Entry> victims = oldestOver(limit);
      if (victims.isEmpty()) {
        return;
      }
      boolean used = false;
      for (Entry victim : victims) {
        used |= victim.cache.takeUsed(victim);
      }
      if (!used || chances <= 0) {
        try (Deferred after = new Deferred()) {
          victims.forEach(victim -> victim.cache.evictIfIdle(victim, after));
        }
      }
    }
  }

  private synchronized int allocations() {
    return held.size();
  }

  /** The entries of the oldest allocation, which becomes the newest; none within the limit. */
  private synchronized List<Entry> oldestOver(long limit) {
    while (bytes > limit) {
      Held oldest = requireNonNull(held.get(held.keySet().iterator().next()));
      if (!oldest.entries.isEmpty()) {
        return List.copyOf(oldest.entries);
      }
      // An add ran out of heap halfway.
      forget(oldest);
    }
    return List.of();
  }

  @GuardedBy("this")
  private void forget(Held allocation) {
    if (held.remove(allocation.id) != null) {
      bytes -= allocation.bytes;
    }
  }
}
