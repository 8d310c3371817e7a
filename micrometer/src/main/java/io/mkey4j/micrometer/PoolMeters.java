package io.mkey4j.micrometer;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.PoolStats;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The meters of each name that a domain's pools have now, in one registry. */
final class PoolMeters {
  private final Meters<DomainStats> meters;
  private final Map<String, Queue<Runnable>> byName = new HashMap<>();
  private boolean closed;

  PoolMeters(Meters<DomainStats> meters) {
    this.meters = meters;
  }

  /** Adds those of new names, and removes those of pools that have closed. */
  synchronized void follow(List<PoolStats> pools) {
    Set<String> names =
        closed ? Set.of() : pools.stream().map(PoolStats::name).collect(Collectors.toSet());
    for (String gone : List.copyOf(byName.keySet())) {
      if (!names.contains(gone)) {
        Meters.removeAll(requireNonNull(byName.remove(gone)));
      }
    }
    for (String name : names) {
      if (!byName.containsKey(name)) {
        Queue<Runnable> removals = new ArrayDeque<>();
        byName.put(name, removals);
        bind(meters.with("pool", name).removedBy(removals), name);
      }
    }
  }

  synchronized void close() {
    closed = true;
    follow(List.of());
  }

  private static void bind(Meters<DomainStats> pool, String name) {
    Function<ToLongFunction<PoolStats>, ToDoubleFunction<DomainStats>> sum =
        figure -> stats -> named(stats, name).mapToLong(figure).sum();
    pool.gauge("pools.pinned", Meters.BYTES, sum.apply(PoolStats::pinnedBytes));
    pool.gauge("pools.used", Meters.BYTES, sum.apply(PoolStats::liveBytes));
    pool.gauge("pools.buffers", null, sum.apply(PoolStats::liveBuffers));
    pool.gauge("pools.arenas", null, sum.apply(PoolStats::arenas));
    pool.gauge(
        "pools.largest.free",
        Meters.BYTES,
        stats -> named(stats, name).mapToLong(PoolStats::largestFreeBlock).max().orElse(0));
    pool.counter("pools.takes", null, sum.apply(PoolStats::takes));
    pool.counter("pools.leaks", null, sum.apply(PoolStats::leaks));
  }

  private static Stream<PoolStats> named(DomainStats stats, String name) {
    return stats.pools().stream().filter(pool -> pool.name().equals(name));
  }
}
