package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The IPC handle cache, for every vendor and both sides: bounded, least recently used, counted, and
 * validated by buffer id. An entry in use is never closed, even when it is stale.
 *
 * <p>A hit takes this object's monitor briefly. Opening and closing take turns under {@code
 * driverTurn}, because drivers mishandle concurrent IPC calls on one allocation.
 */
public final class IpcHandleCache implements ObservableCache {
  /** What is held of the memory. */
  enum Form {
    /** An allocation, with its IPC handle. */
    MAPPED,
    /** An allocation's dma-buf. */
    UNMAPPED,
    /** The dma-buf of a range, which may overlap others that are just as current. */
    RANGE
  }

  /** Memory of the process behind {@code endpoint}. */
  record Key(UUID endpoint, long base, long size, long bufferId, Form form) {
    boolean overlaps(Key other) {
      return endpoint.equals(other.endpoint) && sharesAddresses(other);
    }

    boolean sharesAddresses(Key other) {
      return base < other.base + other.size && other.base < base + size;
    }

    /** Whether this being current shows that the other is not. */
    boolean outdates(Key other) {
      boolean sameRange = base == other.base && size == other.size;
      boolean sameId = bufferId == other.bufferId;
      if (form == Form.RANGE || other.form == Form.RANGE) {
        return overlaps(other) && form == other.form && sameRange && !sameId;
      }
      return overlaps(other) && !(sameRange && sameId);
    }
  }

  /** What an entry owns. */
  interface Handle {
    void close();
  }

  /** Makes a handle on a miss. */
  interface Opener {
    /**
     * Opens the handle.
     *
     * @param dropStale to run once the key is known to be current, and before the driver is called
     */
    Handle open(Runnable dropStale);
  }

  /** A handle, and the count of its users. */
  public final class Entry {
    private final Key key;
    private final Handle handle;
    private int users = 1;

    private Entry(Key key, Handle handle) {
      this.key = key;
      this.handle = handle;
    }

    Handle handle() {
      return handle;
    }

    /** Adds a user, unless the entry is neither cached nor in use. */
    boolean retain() {
      synchronized (IpcHandleCache.this) {
        boolean alive = users > 0 || equals(cached.get(key));
        users += alive ? 1 : 0;
        return alive;
      }
    }

    public void release() {
      synchronized (IpcHandleCache.this) {
        if (--users > 0 || (cached.size() <= capacity && equals(cached.get(key)))) {
          return;
        }
      }
      change(events -> evictWhileOver(capacity, Cause.MAX_REGIONS, events));
    }
  }

  private final Object driverTurn = new Object();
  private final CacheEvents tracer;
  private final int capacity;
  private final Map<Key, Entry> cached = new LinkedHashMap<>(16, 0.75f, true);
  private final Set<Entry> dropped = new LinkedHashSet<>();

  public IpcHandleCache(String name, int capacity) {
    this.tracer = new CacheEvents(name);
    this.capacity = capacity;
  }

  /** The entry for the key, which the caller releases; null if it is not cached. */
  @Nullable Entry find(Key key) {
    Entry hit = use(key);
    if (hit != null) {
      tracer.event(Kind.HIT, key.base, key.size);
    }
    return hit;
  }

  /**
   * The entry for the key, which the caller releases. The opener must not wait for another process.
   */
  Entry acquire(Key key, Opener opener) {
    Entry hit = find(key);
    if (hit != null) {
      return hit;
    }
    List<Runnable> events = new ArrayList<>();
    try {
      synchronized (driverTurn) {
        Entry raced = use(key);
        events.add(() -> tracer.event(raced != null ? Kind.HIT : Kind.MISS, key.base, key.size));
        return raced != null ? raced : insert(key, opener, events);
      }
    } finally {
      events.forEach(Runnable::run);
    }
  }

  public void invalidate(Key range) {
    change(events -> drop(entry -> entry.key.overlaps(range), Kind.INVALIDATE, null, events));
  }

  /** Takes the chosen entries out. Each closes when its last user has gone. */
  void markStale(Predicate<Key> chosen) {
    change(events -> drop(entry -> chosen.test(entry.key), Kind.STALE, null, events));
  }

  /**
   * Closes the idle mappings at the key's addresses, whatever their exporter, and says whether
   * there were any.
   */
  boolean closeIdleMappings(Key key) {
    boolean[] any = {false};
    change(
        events -> {
          drop(
              entry ->
                  entry.users == 0
                      && entry.key.form == Form.MAPPED
                      && entry.key.sharesAddresses(key),
              Kind.STALE,
              null,
              events);
          any[0] = !events.isEmpty();
        });
    return any[0];
  }

  public void flush() {
    change(events -> evictWhileOver(0, Cause.FLUSH, events));
  }

  /** Closes every handle, in use or not. No key may depend on one any more. */
  public void close() {
    synchronized (driverTurn) {
      synchronized (this) {
        dropped.addAll(cached.values());
        cached.clear();
      }
      closeDropped(entry -> true);
    }
  }

  @Override
  public synchronized CacheStats stats() {
    return tracer.stats(0, cached.size(), cached.keySet().stream().mapToLong(Key::size).sum());
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    tracer.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    tracer.removeListener(listener);
  }

  private synchronized @Nullable Entry use(Key key) {
    Entry entry = cached.get(key);
    if (entry != null) {
      entry.users++;
    }
    return entry;
  }

  private Entry insert(Key key, Opener opener, List<Runnable> events) {
    Entry entry =
        new Entry(
            key,
            opener.open(
                () -> {
                  drop(other -> key.outdates(other.key), Kind.STALE, null, events);
                  closeDropped(other -> other.users == 0);
                }));
    synchronized (this) {
      cached.put(key, entry);
    }
    events.add(() -> tracer.event(Kind.INSERT, key.base, key.size));
    evictWhileOver(capacity, Cause.MAX_REGIONS, events);
    closeDropped(other -> other.users == 0);
    return entry;
  }

  private void change(Consumer<List<Runnable>> step) {
    List<Runnable> events = new ArrayList<>();
    synchronized (driverTurn) {
      step.accept(events);
      closeDropped(entry -> entry.users == 0);
    }
    events.forEach(Runnable::run);
  }

  private void evictWhileOver(int limit, Cause cause, List<Runnable> events) {
    drop(entry -> entry.users == 0 && cached.size() > limit, Kind.EVICT, cause, events);
  }

  /** Goes through the entries from the least recently used on. */
  private synchronized void drop(
      Predicate<Entry> chosen, Kind kind, @Nullable Cause cause, List<Runnable> events) {
    for (Iterator<Entry> entries = cached.values().iterator(); entries.hasNext(); ) {
      Entry entry = entries.next();
      if (chosen.test(entry)) {
        entries.remove();
        dropped.add(entry);
        events.add(() -> tracer.event(kind, entry.key.base, entry.key.size, cause));
      }
    }
  }

  private void closeDropped(Predicate<Entry> chosen) {
    List<Entry> closing;
    synchronized (this) {
      closing = dropped.stream().filter(chosen).toList();
      closing.forEach(dropped::remove);
    }
    for (Entry entry : closing) {
      try {
        entry.handle.close();
      } catch (RuntimeException e) {
        tracer.warn(
            "the handle of 0x" + Long.toHexString(entry.key.base) + " could not be closed", e);
      }
    }
  }
}
