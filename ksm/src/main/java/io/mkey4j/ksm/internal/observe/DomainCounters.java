package io.mkey4j.ksm.internal.observe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.PoolStats;
import io.mkey4j.verbs.ConnectionStats;
import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What a domain has done so far. Safe across threads. */
public final class DomainCounters {

  private record Snapshot(
      Budget budget,
      long pinnedBytes,
      long regions,
      long keys,
      long registrations,
      Map<RdmaException.Reason, Long> failures,
      Map<String, Long> fallbacks,
      Map<Phase, Duration> times,
      Duration releaseTime,
      Timing registering,
      Timing growing,
      Timing fileMisses,
      Timing keysMade,
      Timing keysRevoked,
      long scopes,
      long expiredScopes,
      Map<String, CacheStats> caches,
      List<PoolStats> pools,
      ConnectionStats connections)
      implements DomainStats {
    @Override
    public Duration time(Phase phase) {
      return requireNonNull(times.get(phase));
    }
  }

  private final Waits waits;
  public final Stopwatch keysMade = new Stopwatch();
  public final Stopwatch keysRevoked = new Stopwatch();

  private final Map<RdmaException.Reason, Long> failures =
      new EnumMap<>(RdmaException.Reason.class);
  private final Map<String, Long> fallbacks = new HashMap<>();

  private long scopes;
  private long expiredScopes;
  private long registrations;
  private long faultNanos;
  private long pinNanos;
  private long keyNanos;
  private long releaseNanos;

  public DomainCounters(Waits waits) {
    this.waits = waits;
  }

  public synchronized void registered(long fault, long pin, long key) {
    registrations++;
    faultNanos += fault;
    pinNanos += pin;
    keyNanos += key;
  }

  public synchronized void released(long nanos) {
    releaseNanos += nanos;
  }

  public synchronized void scopeOpened() {
    scopes++;
  }

  public synchronized void scopeEnded(boolean expired) {
    scopes--;
    expiredScopes += expired ? 1 : 0;
  }

  public synchronized void failed(RdmaException failure) {
    failures.merge(failure.reason(), 1L, Long::sum);
  }

  public synchronized void fellBack(Fallback fallback) {
    fallbacks.merge(fallback.toString(), 1L, Long::sum);
  }

  public synchronized DomainStats snapshot(
      Budget budget,
      long pinnedBytes,
      long regions,
      long keys,
      Map<String, CacheStats> caches,
      List<PoolStats> pools,
      ConnectionStats connections) {
    Map<Phase, Duration> times =
        Map.of(
            Phase.FAULT,
            Duration.ofNanos(faultNanos),
            Phase.PIN,
            Duration.ofNanos(pinNanos),
            Phase.KEY,
            Duration.ofNanos(keyNanos));
    return new Snapshot(
        budget,
        pinnedBytes,
        regions,
        keys,
        registrations,
        Map.copyOf(failures),
        Map.copyOf(fallbacks),
        times,
        Duration.ofNanos(releaseNanos),
        waits.stopwatchOf(Waits.Kind.REGISTRATION).total(),
        waits.stopwatchOf(Waits.Kind.GROWTH).total(),
        waits.stopwatchOf(Waits.Kind.FILE_MISS).total(),
        keysMade.total(),
        keysRevoked.total(),
        scopes,
        expiredScopes,
        caches,
        pools,
        connections);
  }
}
