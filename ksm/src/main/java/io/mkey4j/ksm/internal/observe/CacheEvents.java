package io.mkey4j.ksm.internal.observe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Counts one cache's events, logs them and tells its listeners. Call it with no lock held. */
public final class CacheEvents {
  private static final Set<Kind> KINDS = EnumSet.allOf(Kind.class);

  private record Event(
      Kind kind, String cache, String thread, long key, long size, Optional<Cause> cause)
      implements CacheEvent {
    @Override
    public String toString() {
      return "cache=%s event=%s thread=%s key=0x%x size=%s%s"
          .formatted(
              cache,
              word(kind),
              KeyLog.field(thread),
              key,
              size,
              cause.map(why -> " cause=" + word(why)).orElse(""));
    }

    private static String word(Enum<?> value) {
      return value.name().toLowerCase(Locale.ROOT);
    }
  }

  private record Stats(
      long hits,
      long misses,
      long merges,
      long stale,
      long invalidations,
      long evictions,
      long regions,
      long bytes)
      implements CacheStats {}

  private final String name;
  private final Logger log;
  private final Map<Kind, LongAdder> counts = new EnumMap<>(Kind.class);
  private final List<Consumer<CacheEvent>> listeners = new CopyOnWriteArrayList<>();
  private volatile boolean heard;

  public CacheEvents(String name) {
    this.name = name;
    this.log = LoggerFactory.getLogger("io.mkey4j.cache." + name);
    KINDS.forEach(kind -> counts.put(kind, new LongAdder()));
  }

  public String name() {
    return name;
  }

  public synchronized void addListener(Consumer<CacheEvent> listener) {
    listeners.add(requireNonNull(listener, "listener"));
    heard = true;
  }

  public synchronized void removeListener(Consumer<CacheEvent> listener) {
    listeners.remove(listener);
    heard = !listeners.isEmpty();
  }

  public void event(Kind kind, long key, long size) {
    event(kind, key, size, null);
  }

  public void event(Kind kind, long key, long size, @Nullable Cause cause) {
    count(kind).increment();
    if (cause != null && JfrEvents.isOn()) {
      JfrEvents.Evicted.record(name, key, size, cause.name());
    }
    if (wanted()) {
      publish(kind, key, size, cause);
    }
  }

  /** A hit that the cache counts itself, more cheaply. */
  public void uncountedHit(long key, long size) {
    if (wanted()) {
      publish(Kind.HIT, key, size, null);
    }
  }

  public CacheStats stats(long uncountedHits, long regions, long bytes) {
    return new Stats(
        count(Kind.HIT).sum() + uncountedHits,
        count(Kind.MISS).sum(),
        count(Kind.MERGE).sum(),
        count(Kind.STALE).sum(),
        count(Kind.INVALIDATE).sum(),
        count(Kind.EVICT).sum(),
        regions,
        bytes);
  }

  /** Logs a failure that no caller asked to hear of. */
  public void warn(String message, Throwable failure) {
    log.warn("cache {}: {}", name, message, failure);
  }

  /** Whether a listener or the log would hear of an event. */
  public boolean wanted() {
    return heard || log.isTraceEnabled();
  }

  private LongAdder count(Kind kind) {
    return requireNonNull(counts.get(kind));
  }

  private void publish(Kind kind, long key, long size, @Nullable Cause cause) {
    Event event =
        new Event(
            kind, name, Thread.currentThread().getName(), key, size, Optional.ofNullable(cause));
    log.trace("{}", event);
    for (Consumer<CacheEvent> listener : listeners) {
      try {
        Callbacks.run(() -> listener.accept(event));
      } catch (Throwable e) {
        warn("a listener failed on " + event, e);
      }
    }
  }
}
