package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import java.util.ArrayList;
import java.util.HashMap;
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
    /** What stays the same when other memory takes its place. */
    Key place() {
      return new Key(endpoint, base, size, 0, form);
    }

    /** Whether this allocation being current shows that one that shares its addresses is not. */
    boolean outdates(Key other) {
      return endpoint.equals(other.endpoint)
          && other.form != Form.RANGE
          && !(base == other.base && size == other.size && bufferId == other.bufferId);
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
  public final class Entry extends Span {
    private final Key key;
    private final Handle handle;
    private int users = 1;

    private Entry(Key key, Handle handle) {
      super(key.base, key.base + key.size);
      this.key = key;
      this.handle = handle;
    }

    Handle handle() {
      return handle;
    }

    /** Adds a user, unless the entry is neither cached nor in use. */
    boolean retain() {
      synchronized (IpcHandleCache.this) {
        boolean alive = users > 0 || idle.remove(this);
        users += alive ? 1 : 0;
        return alive;
      }
    }

    public void release() {
      synchronized (IpcHandleCache.this) {
        if (--users > 0) {
          return;
        }
        if (dropped.remove(this)) {
          unused.add(this);
        } else if (equals(cached.get(key.place()))) {
          idle.add(this);
          if (cached.size() <= capacity) {
            return;
          }
        }
      }
      change(events -> evictWhileOver(capacity, Cause.MAX_REGIONS, events));
    }
  }

  private final Object driverTurn = new Object();
  private final CacheEvents tracer;
  private final int capacity;
  // The cached entries by place and by address, and the idle ones from the least recently used on.
  private final Map<Key, Entry> cached = new HashMap<>();
  private final SpanTree<Entry> byAddress = new SpanTree<>();
  private final Set<Entry> idle = new LinkedHashSet<>();
  // No longer cached: still in use, and waiting to be closed.
  private final Set<Entry> dropped = new LinkedHashSet<>();
  private final List<Entry> unused = new ArrayList<>();
  private long bytes;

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
    change(
        events ->
            dropAt(
                range,
                entry -> entry.key.endpoint.equals(range.endpoint),
                Kind.INVALIDATE,
                events));
  }

  /** Takes the key's entry out. It closes when its last user has gone. */
  void markStale(Key key) {
    change(events -> dropInPlaceOf(key, key::equals, events));
  }

  /** The same for all entries of an exporter. */
  void markStale(UUID endpoint) {
    Key everywhere = new Key(endpoint, 0, Long.MAX_VALUE, 0, Form.RANGE);
    change(
        events ->
            dropAt(everywhere, entry -> entry.key.endpoint.equals(endpoint), Kind.STALE, events));
  }

  /**
   * Closes the idle mappings at the key's addresses, whatever their exporter, and says whether
   * there were any.
   */
  boolean closeIdleMappings(Key key) {
    boolean[] any = {false};
    change(
        events -> {
          dropAt(
              key, entry -> entry.users == 0 && entry.key.form == Form.MAPPED, Kind.STALE, events);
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
        List.copyOf(cached.values()).forEach(this::takeOut);
        unused.addAll(dropped);
        dropped.clear();
      }
      closeUnused();
    }
  }

  @Override
  public synchronized CacheStats stats() {
    return tracer.stats(0, cached.size(), bytes);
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
    Entry entry = cached.get(key.place());
    return entry != null && entry.key.equals(key) && entry.retain() ? entry : null;
  }

  private Entry insert(Key key, Opener opener, List<Runnable> events) {
    Entry entry = new Entry(key, opener.open(() -> dropOutdatedBy(key, events)));
    synchronized (this) {
      cached.put(key.place(), entry);
      byAddress.add(entry);
      bytes += key.size;
    }
    events.add(() -> tracer.event(Kind.INSERT, key.base, key.size));
    evictWhileOver(capacity, Cause.MAX_REGIONS, events);
    closeUnused();
    return entry;
  }

  private void dropOutdatedBy(Key key, List<Runnable> events) {
    dropInPlaceOf(key, other -> true, events);
    if (key.form != Form.RANGE) {
      dropAt(key, other -> key.outdates(other.key), Kind.STALE, events);
    }
    closeUnused();
  }

  private void change(Consumer<List<Runnable>> step) {
    List<Runnable> events = new ArrayList<>();
    synchronized (driverTurn) {
      step.accept(events);
      closeUnused();
    }
    events.forEach(Runnable::run);
  }

  private synchronized void evictWhileOver(int limit, Cause cause, List<Runnable> events) {
    while (cached.size() > limit && !idle.isEmpty()) {
      drop(idle.iterator().next(), Kind.EVICT, cause, events);
    }
  }

  private synchronized void dropInPlaceOf(Key key, Predicate<Key> chosen, List<Runnable> events) {
    Entry entry = cached.get(key.place());
    if (entry != null && chosen.test(entry.key)) {
      drop(entry, Kind.STALE, null, events);
    }
  }

  /** Chooses among the entries that share addresses with {@code range}. */
  private synchronized void dropAt(
      Key range, Predicate<Entry> chosen, Kind kind, List<Runnable> events) {
    for (Entry entry : byAddress.overlapping(range.base, range.base + range.size)) {
      if (chosen.test(entry)) {
        drop(entry, kind, null, events);
      }
    }
  }

  private void drop(Entry entry, Kind kind, @Nullable Cause cause, List<Runnable> events) {
    takeOut(entry);
    events.add(() -> tracer.event(kind, entry.key.base, entry.key.size, cause));
  }

  private void takeOut(Entry entry) {
    cached.remove(entry.key.place());
    byAddress.remove(entry);
    bytes -= entry.key.size;
    (idle.remove(entry) ? unused : dropped).add(entry);
  }

  private void closeUnused() {
    List<Entry> closing;
    synchronized (this) {
      closing = List.copyOf(unused);
      unused.clear();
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
