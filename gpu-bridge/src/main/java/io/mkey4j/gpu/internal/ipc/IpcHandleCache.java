package io.mkey4j.gpu.internal.ipc;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.entries.Entry;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.verbs.internal.util.SpanTree;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The IPC handle cache, for every vendor and both sides: {@link Entries} that are validated by
 * buffer id. An entry in use is never closed, even when it is stale, until its bridge is.
 */
public final class IpcHandleCache {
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

    default @Nullable Footprint footprint() {
      return null;
    }

    /** Tells that its entry has entered or left the cache. It runs under the cache's monitor. */
    default void setCached(boolean cached) {}
  }

  /** A handle. Each user has a reference on it. */
  final class Cached extends Entry {
    final Handle handle;
    private final Key key;

    private Cached(Key key, Handle handle) {
      super(entries, key.base, key.base + key.size);
      this.key = key;
      this.handle = handle;
      this.footprint = handle.footprint();
    }

    private boolean use() {
      used = true;
      return node.tryRetain();
    }

    void release() {
      try (Deferred after = new Deferred()) {
        if (entries.release(this, after)) {
          after.release(node);
        }
      }
    }

    @Override
    protected void free() {
      handle.close();
    }

    @Override
    protected long bytes() {
      return key.size;
    }

    @Override
    public String toString() {
      return "the IPC handle of %s bytes at 0x%x".formatted(key.size, key.base);
    }
  }

  /** Held to open or close a handle: drivers mishandle concurrent IPC calls on one allocation. */
  final Lock driverLock = new ReentrantLock();

  private final Entries entries;
  private final SingleFlight<Key> opening;

  @GuardedBy("entries")
  private final Map<Key, Cached> byPlace = new HashMap<>();

  @GuardedBy("entries")
  private final SpanTree<Cached> byAddress = new SpanTree<>();

  /** Its entries close with {@code bridge}, and its listeners run on {@code callbacks}. */
  public IpcHandleCache(String name, int capacity, Node bridge, Executor callbacks) {
    this.entries = new Entries(name, bridge, callbacks, new Index(), capacity, Long.MAX_VALUE);
    this.opening = new SingleFlight<>(entries);
  }

  public ObservableCache observable() {
    return entries;
  }

  /** The entry for the key, which the caller releases; null if it is not cached. */
  @Nullable Cached find(Key key) {
    Cached hit = retain(key);
    if (hit != null) {
      entries.events.event(Kind.HIT, key.base, key.size);
    }
    return hit;
  }

  /**
   * The entry for a key that is known to be current, which the caller releases. The caller has
   * entered the bridge, and the opener must not wait for another process.
   */
  Cached acquire(Key key, Supplier<Handle> opener) {
    AtomicBoolean missed = new AtomicBoolean();
    Cached entry =
        opening.get(
            key,
            () -> retain(key),
            () -> {
              missed.set(true);
              return open(key, opener);
            });
    if (!missed.get()) {
      entries.events.event(Kind.HIT, key.base, key.size);
    }
    return entry;
  }

  public void invalidate(Key range) {
    drop(range, entry -> entry.key.endpoint.equals(range.endpoint), Kind.INVALIDATE);
  }

  /** Takes the key's entry out. It closes when its last user has gone. */
  void markStale(Key key) {
    dropInPlaceOf(key, key::equals);
  }

  /**
   * Closes the idle mappings at the key's addresses, whatever their exporter, and says whether
   * there were any.
   */
  boolean closeIdleMappings(Key key) {
    return drop(
        key, entry -> entry.node.refCount() == 0 && entry.key.form == Form.MAPPED, Kind.STALE);
  }

  public void flush() {
    entries.flush(entry -> entry.node.refCount() == 0);
  }

  private @Nullable Cached retain(Key key) {
    synchronized (entries) {
      Cached entry = byPlace.get(key.place());
      return entry != null && entry.key.equals(key) && entry.use() ? entry : null;
    }
  }

  private Cached open(Key key, Supplier<Handle> opener) {
    entries.events.event(Kind.MISS, key.base, key.size);
    dropInPlaceOf(key, other -> true);
    if (key.form != Form.RANGE) {
      drop(key, other -> key.outdates(other.key), Kind.STALE);
    }
    Cached entry;
    driverLock.lock();
    try {
      entry = new Cached(key, opener.get());
    } finally {
      driverLock.unlock();
    }
    entry.node.retain(1);
    try (Deferred after = new Deferred()) {
      synchronized (entries) {
        // Other memory may have taken the place meanwhile.
        Cached rival = byPlace.get(key.place());
        entries.insert(entry, List.of(entries.owner), rival == null ? List.of() : null, after);
      }
      return entry;
    } catch (Throwable e) {
      Teardown.undo(e, entry.node::close);
      throw e;
    }
  }

  private void dropInPlaceOf(Key key, Predicate<Key> chosen) {
    try (Deferred after = new Deferred()) {
      synchronized (entries) {
        Cached entry = byPlace.get(key.place());
        if (entry != null && chosen.test(entry.key)) {
          entries.retire(entry, Kind.STALE, null, after);
        }
      }
    }
  }

  /**
   * Chooses among the entries that share addresses with {@code range}, and says whether it found
   * any.
   */
  private boolean drop(Key range, Predicate<Cached> chosen, Kind kind) {
    List<Cached> found = new ArrayList<>();
    long end = range.base + range.size;
    entries.changeAndAwait(
        entry -> entry.overlaps(range.base, end),
        after -> {
          synchronized (entries) {
            byAddress.overlapping(range.base, end).stream().filter(chosen).forEach(found::add);
          }
          found.forEach(entry -> entries.retire(entry, kind, null, after));
        });
    return !found.isEmpty();
  }

  private final class Index implements Entries.Index {
    @Override
    public void add(Entry entry) {
      Cached added = (Cached) entry;
      synchronized (entries) {
        byPlace.put(added.key.place(), added);
        byAddress.add(added);
      }
      added.handle.setCached(true);
    }

    @Override
    public void remove(Entry entry) {
      Cached removed = (Cached) entry;
      synchronized (entries) {
        byPlace.remove(removed.key.place());
        byAddress.remove(removed);
      }
      removed.handle.setCached(false);
    }
  }
}
