package io.mkey4j.micrometer;

import static java.util.Objects.requireNonNull;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.PoolStats;
import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Binds a domain, with its pools, caches, scopes and connections. The meters read {@link
 * KeyDomain#stats} when they are scraped, so they add nothing to a call. Each has the tag {@code
 * device}. Safe across threads.
 */
public final class DomainMetrics implements MeterBinder, AutoCloseable {
  // One scrape reads every meter, and a snapshot reads procfs.
  private static final Duration SNAPSHOT_AGE = Duration.ofMillis(250);

  private static final String SECONDS = "seconds";

  private final KeyDomain domain;
  private final Tags tags;
  private final long maxAgeNanos;
  private final Queue<Runnable> removals = new ConcurrentLinkedQueue<>();
  private final List<PoolMeters> pools = new CopyOnWriteArrayList<>();
  private @Nullable DomainStats snapshot;
  private long takenAt;

  /** For the only domain on its device. */
  public DomainMetrics(KeyDomain domain) {
    this(domain, Tags.empty());
  }

  /** The tags tell several domains of one device apart, such as by tenant. */
  public DomainMetrics(KeyDomain domain, Iterable<Tag> tags) {
    this(domain, tags, SNAPSHOT_AGE);
  }

  DomainMetrics(KeyDomain domain, Iterable<Tag> tags, Duration maxAge) {
    this.domain = requireNonNull(domain, "domain");
    this.tags =
        Tags.of("device", domain.protectionDomain().deviceName()).and(requireNonNull(tags, "tags"));
    this.maxAgeNanos = maxAge.toNanos();
  }

  /**
   * {@inheritDoc}
   *
   * @throws IllegalArgumentException if the registry has a domain with the same tags, which would
   *     hide this one
   */
  @Override
  public void bindTo(MeterRegistry registry) {
    Meters<DomainStats> meters = new Meters<>(registry, tags, this::stats, removals);
    meters.firstGauge("pinned", Meters.BYTES, DomainStats::pinnedBytes);
    meters.gauge("regions", null, DomainStats::regions);
    meters.gauge("keys.indirect", null, DomainStats::keys);
    meters.counter("registrations", null, DomainStats::registrations);
    meters.timer("registering", DomainStats::registering);
    for (Phase phase : Phase.values()) {
      meters
          .with("phase", phase.name().toLowerCase(Locale.ROOT))
          .counter("registering.phase", SECONDS, stats -> stats.time(phase).toNanos() / 1e9);
    }
    meters.counter("releasing", SECONDS, stats -> stats.releaseTime().toNanos() / 1e9);
    meters.timer("pool.growing", DomainStats::growing);
    meters.timer("files.missed", DomainStats::fileMisses);
    meters.timer("keys.made", DomainStats::keysMade);
    meters.timer("keys.revoked", DomainStats::keysRevoked);
    meters.gauge("scopes.open", null, DomainStats::scopes);
    meters.counter("scopes.expired", null, DomainStats::expiredScopes);
    bindLimit(meters.with("limit", "memory"), Budget::memory);
    bindLimit(meters.with("limit", "memlock"), Budget::memlock);
    bindLimit(meters.with("limit", "mappings"), Budget::mappings);

    meters.gauge("pool.pinned", Meters.BYTES, ofPools(PoolStats::pinnedBytes));
    meters.gauge("pool.used", Meters.BYTES, ofPools(PoolStats::liveBytes));
    meters.gauge("pool.buffers", null, ofPools(PoolStats::liveBuffers));
    meters.gauge("pool.leaks", null, ofPools(PoolStats::leaks));
    PoolMeters ofPools = new PoolMeters(meters);
    ofPools.follow(domain.stats().pools());
    pools.add(ofPools);
    removals.add(
        () -> {
          pools.remove(ofPools);
          ofPools.close();
        });
    for (String name : List.of("host", "files", "gpu")) {
      Meters<DomainStats> cache = meters.with("cache", name);
      cache.counter("cache.hits", null, ofCache(name, CacheStats::hits));
      cache.counter("cache.misses", null, ofCache(name, CacheStats::misses));
      cache.counter("cache.merges", null, ofCache(name, CacheStats::merges));
      cache.counter("cache.stale", null, ofCache(name, CacheStats::stale));
      cache.counter("cache.invalidations", null, ofCache(name, CacheStats::invalidations));
      cache.gauge("cache.regions", null, ofCache(name, CacheStats::regions));
      cache.counter("cache.evictions", null, ofCache(name, CacheStats::evictions));
      cache.gauge("cache.pinned", Meters.BYTES, ofCache(name, CacheStats::bytes));
    }

    meters.gauge("connections.open", null, stats -> stats.connections().open());
    meters
        .with("operation", "read")
        .counter("transferred", Meters.BYTES, stats -> stats.connections().bytesRead());
    meters
        .with("operation", "write")
        .counter("transferred", Meters.BYTES, stats -> stats.connections().bytesWritten());
    meters
        .with("operation", "send")
        .counter("transferred", Meters.BYTES, stats -> stats.connections().bytesSent());
    meters
        .with("operation", "receive")
        .counter("transferred", Meters.BYTES, stats -> stats.connections().bytesReceived());
    for (RdmaException.Reason reason : RdmaException.Reason.values()) {
      Meters<DomainStats> failed = meters.with("reason", reason.name().toLowerCase(Locale.ROOT));
      failed.counter("failures", null, stats -> stats.failures().getOrDefault(reason, 0L));
      failed.counter(
          "connections.broken",
          null,
          stats -> stats.connections().failures().getOrDefault(reason, 0L));
    }
    for (String kind : DomainStats.fallbackNames()) {
      meters
          .with("kind", kind)
          .counter("fallbacks", null, stats -> stats.fallbacks().getOrDefault(kind, 0L));
    }
  }

  /** Removes its meters from every registry. The domain stays open. Idempotent. */
  @Override
  public void close() {
    Meters.removeAll(removals);
  }

  private static void bindLimit(Meters<DomainStats> meters, Function<Budget, Budget.Limit> limit) {
    meters.gauge("budget.size", null, stats -> orInfinite(limit.apply(stats.budget()).size()));
    meters.gauge("budget.held", null, stats -> limit.apply(stats.budget()).held());
    meters.gauge("budget.room", null, stats -> orInfinite(limit.apply(stats.budget()).room()));
  }

  private static double orInfinite(long limit) {
    return limit == Long.MAX_VALUE ? Double.POSITIVE_INFINITY : (double) limit;
  }

  private static ToDoubleFunction<DomainStats> ofPools(ToLongFunction<PoolStats> figure) {
    return stats -> stats.pools().stream().mapToLong(figure).sum();
  }

  private static ToDoubleFunction<DomainStats> ofCache(
      String name, ToLongFunction<CacheStats> figure) {
    return stats -> Stream.ofNullable(stats.caches().get(name)).mapToLong(figure).sum();
  }

  // Meters are added outside the monitor, since a registry may read one while it holds its own
  // lock.
  private DomainStats stats() {
    DomainStats fresh;
    synchronized (this) {
      if (snapshot != null && System.nanoTime() - takenAt < maxAgeNanos) {
        return snapshot;
      }
      fresh = domain.stats();
      snapshot = fresh;
      takenAt = System.nanoTime();
    }
    pools.forEach(each -> each.follow(fresh.pools()));
    return fresh;
  }
}
