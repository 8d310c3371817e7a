package io.mkey4j.ksm.internal.observe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.internal.lifecycle.SerialExecutor;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Counts one cache's events, logs them and queues them for its listeners. Call it with no lock
 * held.
 */
public final class CacheEvents {
  /** The most events that wait for one listener. */
  private static final int MAX_BACKLOG = 1 << 16;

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

  private record Listener(
      Consumer<CacheEvent> target, SerialExecutor calls, AtomicBoolean overflowed) {}

  private final String name;
  private final Executor callbacks;
  private final Logger log;
  private final Map<Kind, LongAdder> counts = new EnumMap<>(Kind.class);
  private final List<Listener> listeners = new CopyOnWriteArrayList<>();
  private volatile boolean heard;

  public CacheEvents(String name, Executor callbacks) {
    this.callbacks = callbacks;
    this.name = name;
    this.log = LoggerFactory.getLogger("io.mkey4j.cache." + name);
    KINDS.forEach(kind -> counts.put(kind, new LongAdder()));
  }

  public String name() {
    return name;
  }

  public synchronized void addListener(Consumer<CacheEvent> listener) {
    requireNonNull(listener, "listener");
    listeners.add(new Listener(listener, new SerialExecutor(callbacks), new AtomicBoolean()));
    heard = true;
  }

  public synchronized void removeListener(Consumer<CacheEvent> listener) {
    listeners.stream()
        .filter(each -> each.target.equals(listener))
        .findFirst()
        .ifPresent(listeners::remove);
    heard = !listeners.isEmpty();
  }

  public CompletableFuture<Void> whenDelivered() {
    return CompletableFuture.allOf(
            listeners.stream()
                .map(each -> each.calls.whenDone())
                .toArray(CompletableFuture<?>[]::new))
        .whenCompleteAsync((done, never) -> {}, callbacks);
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
    for (Listener listener : listeners) {
      if (listener.calls.backlog() < MAX_BACKLOG) {
        listener.calls.execute(() -> tell(listener, event));
      } else if (listener.overflowed.compareAndSet(false, true)) {
        log.warn(
            "cache {}: a listener is {} events behind, and misses new ones while it is",
            name,
            MAX_BACKLOG);
      }
    }
  }

  private void tell(Listener listener, Event event) {
    try {
      listener.target.accept(event);
    } catch (Throwable e) {
      log.warn("cache {}: a listener failed on {}", name, event, e);
    }
  }
}
