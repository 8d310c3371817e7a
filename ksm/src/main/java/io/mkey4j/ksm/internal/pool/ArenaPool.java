package io.mkey4j.ksm.internal.pool;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PoolStats;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.MemoryHandle;
import io.mkey4j.ksm.internal.lease.EmptyBacking;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.observe.Waits;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Stripes;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.ref.Reference;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one implementation of {@link BufferPool}.
 *
 * <p>A take and a close usually meet in their thread's {@link BlockCache}. What overflows one goes
 * to the depot in batches, from which a thread that only takes is refilled. Behind both are the
 * {@link FreeExtents}. Before the pool grows or refuses, every cached block is joined to those
 * again, so memory that one thread or size has freed serves any other. A pool that has to do so
 * time after time is too tight for its caches, and grows.
 *
 * <p>A cache's lock is taken before the pool's. Neither is held while an arena is made or released.
 */
public final class ArenaPool extends Node implements BufferPool, Reclaimer {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private static final int GATHERS_BEFORE_GROWING = 8;

  private record Stats(
      String name,
      long arenas,
      long pinnedBytes,
      long largestFreeBlock,
      long liveBuffers,
      long liveBytes,
      long takes,
      long leaks)
      implements PoolStats {}

  private record Wanted(long length, int alignment) {
    long size() {
      return SizeClasses.roundUp(length);
    }
  }

  private final KeyContext context;
  private final DeviceLoss loss;
  private final String name;
  private final Access access;
  final Access grantable;
  private final boolean peersRead;
  private final boolean zeroes;
  private final long initialBytes;
  private final Arenas arenas;
  private final Waiters waiters;
  private final AtomicBoolean growsInBackground = new AtomicBoolean();

  /** Whether the last arena was refused, so that any gap must serve. */
  private volatile boolean cannotGrow;

  private final BlockCache[] caches =
      Stream.generate(BlockCache::new).limit(Stripes.COUNT).toArray(BlockCache[]::new);

  // While this is above 0, blocks are being gathered or waited for, and must not be cached.
  private final AtomicInteger gathering = new AtomicInteger();

  private final Object lock = new Object();
  private final SingleFlight<ArenaPool> growth = new SingleFlight<>(lock);
  private final BlockCache uncached = new BlockCache();

  /** Whether some buffers are a framework's, which may reach them by address after this closes. */
  private volatile boolean shares;

  @GuardedBy("lock")
  private final FreeExtents free = new FreeExtents();

  @GuardedBy("lock")
  private final Map<Integer, Deque<Block[]>> depot = new HashMap<>();

  @GuardedBy("lock")
  private final Set<Extent> cut = new HashSet<>();

  @GuardedBy("lock")
  private long depotBytes;

  @GuardedBy("lock")
  private int gathersForRoom;

  @GuardedBy("lock")
  private long leaks;

  /** {@code source} gives memory of a length that closes with the pool. */
  public ArenaPool(
      KeyContext context, PoolOptions options, BiFunction<Node, Long, MemoryHandle> source) {
    this.context = context;
    this.loss = context.hca().pd().loss();
    this.name = options.name();
    this.access = options.access();
    this.grantable = options.grantable();
    this.initialBytes = options.initialBytes();
    // An atomic returns what the bytes held.
    this.peersRead =
        grantable.includes(Access.REMOTE_READ) || grantable.includes(Access.REMOTE_ATOMIC);
    this.zeroes = peersRead && !context.trustsPeers();

    this.waiters = new Waiters(this, context.janitor(), context.registrar()::capacity, gathering);
    this.arenas =
        new Arenas(
            context,
            options,
            length -> {
              try (Waits.Wait wait = context.hca().waits().begin(Waits.Kind.GROWTH, this, length)) {
                return source.apply(this, length);
              }
            });
  }

  /** The implementation behind a public pool. */
  public static ArenaPool of(BufferPool pool) {
    if (requireNonNull(pool, "pool") instanceof ArenaPool ours) {
      return ours;
    }
    throw new IllegalArgumentException(pool.getClass().getName() + " is not one of mkey4j's pools");
  }

  /** This pool, with the pages of its open buffers made to outlast it. */
  public ArenaPool sharing() {
    if (!shares) {
      shares = true;
    }
    return this;
  }

  @Override
  public PooledBuffer take(long length) {
    return takeAligned(length, SizeClasses.ALIGNMENT);
  }

  @Override
  public PooledBuffer take(long length, int alignment) {
    if (Integer.bitCount(alignment) != 1 || alignment < 0 || alignment > Arenas.FIRST_SIZE) {
      throw new IllegalArgumentException(
          "alignment must be a power of two up to 2 MiB, not " + alignment);
    }
    return takeAligned(length, Math.max(alignment, SizeClasses.ALIGNMENT));
  }

  @Override
  public @Nullable PooledBuffer tryTake(long length) {
    BufferLease ready = takeIfReady(length);
    if (ready == null && !waiters.any() && growsInBackground.compareAndSet(false, true)) {
      context.async().execute(() -> makeRoomFor(length));
    }
    return ready;
  }

  @Override
  public CompletableFuture<PooledBuffer> takeAsync(long length) {
    try {
      BufferLease ready = takeIfReady(length);
      return ready != null ? CompletableFuture.completedFuture(ready) : waiters.add(length);
    } catch (IllegalArgumentException | IllegalStateException | RdmaException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  boolean showsOldBytes() {
    return peersRead && !zeroes;
  }

  void pinInitialBytes() {
    if (initialBytes > 0) {
      enter();
      try {
        Extent whole = wholeOf(addArena(initialBytes, initialBytes), true);
        synchronized (lock) {
          free.giveBack(whole);
        }
      } finally {
        exit();
      }
    }
  }

  private BufferLease takeAligned(long length, int alignment) {
    checkOpen();
    loss.check();
    Block block =
        length > 0 && length <= SizeClasses.MAX_CACHED ? takeCached(length, alignment) : null;
    if (block == null) {
      Ranges.checkPartOrNone(0, length, Long.MAX_VALUE);
      if (length == 0) {
        return new BufferLease(new EmptyBacking(context, this, grantable), 0, 0, access);
      }
      block = whileOpen(() -> takeFresh(new Wanted(length, alignment)));
    }
    return leaseOn(block, length);
  }

  private @Nullable BufferLease takeIfReady(long length) {
    if (length <= 0) {
      return takeAligned(length, SizeClasses.ALIGNMENT);
    }
    checkOpen();
    loss.check();
    boolean mayTake = !waiters.any();
    Block block =
        mayTake && length <= SizeClasses.MAX_CACHED
            ? takeCached(length, SizeClasses.ALIGNMENT)
            : null;
    if (block == null) {
      arenas.checkLength(length);
      block = mayTake ? cutFree(new Wanted(length, SizeClasses.ALIGNMENT), cannotGrow) : null;
    }
    return block == null ? null : leaseOn(block, length);
  }

  // The block is joined again, since a thread's cache would hide it from the caller.
  private void makeRoomFor(long length) {
    try {
      Block block = whileOpen(() -> takeFresh(new Wanted(length, SizeClasses.ALIGNMENT)));
      synchronized (lock) {
        uncached.uncountTake(length);
        join(block);
      }
      afterJoining(block);
    } catch (RdmaException | IllegalStateException noRoom) {
      LOG.debug("{} has no room for a buffer of {} bytes", this, length, noRoom);
    } finally {
      growsInBackground.set(false);
    }
  }

  private BufferLease leaseOn(Block block, long length) {
    try {
      if (context.recordsLeakSites()) {
        block.extent.site = Leaks.site(true);
      }
      if (zeroes) {
        block.zero(length);
      }
      return new BufferLease(block, block.address, length, access);
    } catch (Throwable e) {
      giveBack(block, length);
      throw e;
    }
  }

  @Override
  public Access access() {
    return access;
  }

  @Override
  public ProtectionDomain protectionDomain() {
    return pd();
  }

  @Override
  public long trim() {
    checkOpen();
    giveUpEmptyArenas(Long.MAX_VALUE);
    return arenas.release(true);
  }

  @Override
  public Pd pd() {
    return context.hca().pd();
  }

  @Override
  public long reclaimable(Shortage shortage) {
    return switch (shortage) {
      case KEYS, MEMLOCK, MEMORY -> arenas.pinned() - sum(BlockCache::bytes);
      case MAPPINGS, WATCHES -> 0;
    };
  }

  @Override
  public boolean relieve(Shortage shortage, long amount) {
    if (shortage == Shortage.WATCHES) {
      return false;
    }
    giveUpEmptyArenas(amount);
    return arenas.release(false) > 0;
  }

  @Override
  public PoolStats stats() {
    synchronized (lock) {
      long closes = sum(BlockCache::closes);
      long takes = sum(BlockCache::takes);
      return isOpen()
          ? new Stats(
              name,
              arenas.count(),
              arenas.pinned(),
              free.largest(),
              Math.max(0, takes - closes),
              Math.max(0, sum(BlockCache::bytes)),
              takes,
              leaks)
          : new Stats(name, 0, 0, 0, 0, 0, takes, leaks);
    }
  }

  @Override
  public String toString() {
    return "the buffer pool "
        + (name.equals(PoolOptions.UNNAMED) ? "" : KeyLog.field(name) + " ")
        + "for "
        + access;
  }

  // It comes before the arenas close. No block is cached from here on, so those that are cut are
  // open.
  @Override
  protected void closing() {
    gathering.incrementAndGet();
    waiters.wake();
    gathered(() -> 0);
    synchronized (lock) {
      for (Extent extent : cut) {
        if (!shares) {
          requireNonNull(extent.leakWatch).cancel();
        } else if (!extent.retainsPages) {
          extent.retainsPages = extent.arena.memory.mapping.tryRetain();
        }
      }
    }
  }

  @Override
  protected void deallocate() {
    long open = sum(BlockCache::takes) - sum(BlockCache::closes);
    if (open > 0) {
      LOG.warn("closing {} also ends the {} buffers that were still open", this, open);
    }
  }

  void giveBack(Block block, long length) {

    BlockCache cache = caches[Stripes.current(caches.length)];
    if (length <= SizeClasses.MAX_CACHED && cache.tryLock()) {
      try {
        if (gathering.get() == 0) {
          int sizeClass = SizeClasses.of(length);
          while (!cache.push(sizeClass, block)) {
            toDepot(sizeClass, cache.popBatch(sizeClass));
          }
          cache.countClose(length);
          return;
        }
      } finally {
        cache.unlock();
      }
    }
    synchronized (lock) {
      uncached.countClose(length);
      join(block);
    }
    afterJoining(block);
  }

  private void afterJoining(Block block) {
    waiters.wake();
    if (!isOpen()) {
      releasePages(block.extent);
    }
  }

  private @Nullable Block takeCached(long length, int alignment) {
    BlockCache cache = caches[Stripes.current(caches.length)];
    if (!cache.tryLock()) {
      return null;
    }
    try {
      int sizeClass = SizeClasses.of(length);
      Block block = cache.pop(sizeClass);
      if (block == null) {
        block = refill(cache, sizeClass);
      }
      if (block == null) {
        return null;
      }
      if ((block.address & (alignment - 1)) != 0) {
        // An aligned one is cut, and lies on top once it is closed.
        cache.push(sizeClass, block);
        return null;
      }
      cache.countTake(length);
      return block;
    } finally {
      cache.unlock();
    }
  }

  private void toDepot(int sizeClass, Block[] batch) {
    synchronized (lock) {
      depot.computeIfAbsent(sizeClass, unused -> new ArrayDeque<>()).push(batch);
      depotBytes += batch.length * batch[0].extent.size;
    }
  }

  private @Nullable Block refill(BlockCache cache, int sizeClass) {
    Block[] batch;
    synchronized (lock) {
      Deque<Block[]> batches = depot.get(sizeClass);
      batch = batches == null || gathering.get() > 0 ? null : batches.poll();
      depotBytes -= batch == null ? 0 : batch.length * batch[0].extent.size;
    }
    if (batch != null) {
      for (Block block : batch) {
        cache.push(sizeClass, block);
      }
    }
    return cache.pop(sizeClass);
  }

  private Block takeFresh(Wanted wanted) {
    arenas.checkLength(wanted.length);
    if (wanted.size() <= SizeClasses.MAX_CACHED) {
      joinStaleDepot();
    }
    Block ready = cutFree(wanted, false);
    if (ready != null) {
      return ready;
    }
    // Another thread's arena may serve this one too.
    try (Waits.Wait wait = context.hca().waits().begin(Waits.Kind.BUFFER, this, wanted.length)) {
      return growth.get(this, () -> cutFree(wanted, false), () -> grow(wanted));
    }
  }

  // When the sizes in use change, blocks of the old ones would keep the new out of the oldest
  // arenas.
  private void joinStaleDepot() {
    synchronized (lock) {
      if (depotBytes > Math.max(Arenas.STANDARD_SIZE / 4, arenas.pinned() / 16)) {
        joinDepot();
      }
    }
  }

  private void joinDepot() {
    synchronized (lock) {
      depot.values().stream().flatMap(Deque::stream).flatMap(Stream::of).forEach(this::join);
      depot.clear();
      depotBytes = 0;
    }
  }

  private Block grow(Wanted wanted) {
    Block block = isTooTight(wanted) ? null : gathered(() -> cutFree(wanted, false));
    if (block != null) {
      return block;
    }
    synchronized (lock) {
      giveUp(free.emptyArenasBelow(wanted.size()));
    }
    MemoryHandle arena;
    try {
      arena = addArena(wanted.size(), wanted.length);
      cannotGrow = false;
    } catch (RdmaException noRoom) {
      cannotGrow = true;
      block = gathered(() -> cutFree(wanted, true));
      if (block == null) {
        throw noRoom;
      }
      return block;
    }
    Extent whole = wholeOf(arena, false);
    synchronized (lock) {
      free.giveBack(whole);
      gathersForRoom = 0;
      return requireNonNull(cutFree(wanted, false));
    }
  }

  // Each gather empties the caches, and every block is then cut anew at many times a hit's cost.
  private boolean isTooTight(Wanted wanted) {
    synchronized (lock) {
      if (wanted.size() > SizeClasses.MAX_CACHED || ++gathersForRoom <= GATHERS_BEFORE_GROWING) {
        return false;
      }
      gathersForRoom = 0;
      return arenas.pinned() - sum(BlockCache::bytes) < Arenas.STANDARD_SIZE / 2
          && arenas.hasRoomFor(wanted.size());
    }
  }

  private Extent wholeOf(MemoryHandle arena, boolean forAnySize) {
    try {
      return new Extent(
          new Arena(arena, forAnySize || arenas.areLargePages()), arena.address(), arena.length());
    } catch (Throwable e) {
      Teardown.undo(e, arena::close);
      throw e;
    }
  }

  private MemoryHandle addArena(long size, long length) {
    // Arenas that were given up count until they have gone.
    arenas.release(false);
    MemoryHandle arena = arenas.add(size);
    if (arena == null) {
      relieve(Shortage.MEMORY, Long.MAX_VALUE);
      arena = arenas.add(size);
    }
    if (arena != null) {
      return arena;
    }
    PoolStats now = stats();
    throw arenas.refusal(
        length,
        "the pool has pinned %s bytes, in which %s open buffers have %s%s. Close some, or raise the limit"
            .formatted(
                now.pinnedBytes(),
                now.liveBuffers(),
                now.liveBytes(),
                now.pinnedBytes() - now.liveBytes() < size
                    ? ""
                    : "; the rest is fragmented, and its largest free block has "
                        + now.largestFreeBlock()));
  }

  private void giveUpEmptyArenas(long bytes) {
    gathered(
        () -> {
          synchronized (lock) {
            // Those of a closed pool go with it.
            return giveUp(isOpen() ? free.emptyArenasFor(bytes) : List.of());
          }
        });
  }

  @GuardedBy("lock")
  private int giveUp(List<Extent> emptyArenas) {
    for (Extent whole : emptyArenas) {
      arenas.giveUp(whole.arena);
      free.removeEmptyArena(whole);
    }
    return emptyArenas.size();
  }

  private void releasePages(Extent extent) {
    boolean retained;
    synchronized (lock) {
      retained = extent.retainsPages;
      extent.retainsPages = false;
    }
    if (retained) {
      extent.arena.memory.mapping.releaseAndClose();
    }
  }

  /** Runs a step while no block is in a cache. */
  private <T extends @Nullable Object> T gathered(Supplier<T> step) {
    gathering.incrementAndGet();
    try {
      for (BlockCache cache : caches) {
        cache.lock();
        try {
          synchronized (lock) {
            cache.drain(this::join);
          }
        } finally {
          cache.unlock();
        }
      }
      joinDepot();
      return step.get();
    } finally {
      gathering.decrementAndGet();
    }
  }

  private @Nullable Block cutFree(Wanted wanted, boolean anywhere) {
    synchronized (lock) {
      // Closing has counted the open buffers.
      checkOpen();
      Extent extent = free.take(wanted.size(), wanted.alignment, anywhere);
      return extent == null ? null : newBlock(extent, wanted.length);
    }
  }

  @GuardedBy("lock")
  private Block newBlock(Extent extent, long length) {
    Block block;
    try {
      block = new Block(this, extent);
      extent.leakWatch = Reaper.watch(block, () -> dropped(extent));
    } catch (Throwable e) {
      free.giveBack(extent);
      throw e;
    }
    cut.add(extent);
    uncached.countTake(length);
    return block;
  }

  private void join(Block block) {
    try {
      synchronized (lock) {
        if (cut.remove(block.extent)) {
          requireNonNull(block.extent.leakWatch).cancel();
          free.giveBack(block.extent);
        }
      }
    } finally {
      Reference.reachabilityFence(block);
    }
  }

  // Its bytes are not reused, since a view or the card may still reach them.
  private void dropped(Extent extent) {
    synchronized (lock) {
      leaks++;
      cut.remove(extent);
    }
    releasePages(extent);
    Leaks.report(
        "a pooled buffer of up to %s bytes at 0x%x".formatted(extent.size, extent.address),
        this,
        extent.site);
  }

  private long sum(ToLongFunction<BlockCache> count) {
    return Stream.of(caches).mapToLong(count).sum() + count.applyAsLong(uncached);
  }
}
