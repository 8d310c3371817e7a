package io.mkey4j.ksm.internal.entries;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.spi.Footprint;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/**
 * Retires the entries of one cache whose allocations were freed without a word. It runs only while
 * there are entries that can be, and asks once about each allocation, however many lie in it.
 */
final class FreedSweep {
  // Half of the second within which freed memory is to be let go.
  private static final long INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(500);

  private final Entries cache;
  private final Janitor.Check check;

  /** It ends with the cache's owner. */
  FreedSweep(Entries cache) {
    this.cache = cache;
    this.check = requireNonNull(cache.owner.janitor()).check(INTERVAL_NANOS, this::sweep);
    cache.owner.whenDeallocated(check::end);
  }

  static boolean covers(Entry entry) {
    return entry.footprint != null
        && entry.footprint.parts().stream().anyMatch(part -> part.freed() != null);
  }

  void request() {
    check.request();
  }

  private boolean sweep() {
    if (!cache.owner.tryEnter()) {
      return false;
    }
    try (Deferred after = new Deferred()) {
      Map<Object, Boolean> freed = new HashMap<>();
      for (Entry entry : cache.published()) {
        if (entry.footprint != null
            && entry.footprint.parts().stream().anyMatch(part -> isFreed(part, freed))) {
          cache.retire(entry, CacheEvent.Kind.STALE, null, after);
        }
      }
      return freed.containsValue(false);
    } finally {
      cache.owner.exit();
    }
  }

  private static boolean isFreed(Footprint.Part part, Map<Object, Boolean> known) {
    BooleanSupplier ask = part.freed();
    return ask != null && known.computeIfAbsent(part.id(), id -> ask.getAsBoolean());
  }
}
