package io.mkey4j.ksm.internal.pool;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PoolStats;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.EmptyBacking;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.seam.Reclaimers;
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
public final class ArenaPool extends Resource implements BufferPool, Reclaimer {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private static final int GATHERS_BEFORE_GROWING = 8;

  private record Stats(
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
  private final Access access;
  final Access grantable;
  private final boolean peersRead;
  private final boolean zeroes;
  private final long initialBytes;
  private final Arenas arenas;

  private final BlockCache[] caches =
      Stream.generate(BlockCache::new).limit(Stripes.COUNT).toArray(BlockCache[]::new);

  // While this is above 0, blocks are being gathered and must not be cached.
  private final AtomicInteger gathering = new AtomicInteger();

  private final Object lock = new Object();
  private final FreeExtents free = new FreeExtents();
  private final Map<Integer, Deque<Block[]>> depot = new HashMap<>();
  private final Set<Extent> cut = new HashSet<>();
  private final BlockCache uncached = new BlockCache();
  private long depotBytes;
  private int growing;
  private int gathersForRoom;

  private long leaks;

  /**
   * A pool that is among the {@link Reclaimers} while it is open.
   *
   * @param source gives memory of a length that closes with the pool
   */
  public ArenaPool(
      KeyContext context, PoolOptions options, BiFunction<Resource, Long, OwnedMemory> source) {
    this.context = context;
    this.loss = context.hca().pd().loss();
    this.access = options.access();
    this.grantable = options.grantable();
    this.initialBytes = options.initialBytes();
    // An atomic returns what the bytes held.
    this.peersRead =
        grantable.includes(Access.REMOTE_READ) || grantable.includes(Access.REMOTE_ATOMIC);
    this.zeroes = peersRead && !context.trustsPeers();

    this.arenas = new Arenas(context, options, length -> source.apply(this, length));
    Reclaimers.add(this);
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

  private PooledBuffer takeAligned(long length, int alignment) {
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
  public long trim() {
    return whileOpen(() -> gathered(() -> releaseEmptyArenas(Long.MAX_VALUE)));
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
    if (shortage == Shortage.WATCHES || !tryEnter()) {
      return false;
    }
    try {
      return gathered(() -> releaseEmptyArenas(Long.MAX_VALUE)) > 0;
    } catch (RdmaException refused) {
      LOG.warn("an empty arena of {} could not be released", this, refused);
      return false;
    } finally {
      exit();
    }
  }

  @Override
  public PoolStats stats() {
    synchronized (lock) {
      long closes = sum(BlockCache::closes);
      long takes = sum(BlockCache::takes);
      return isOpen()
          ? new Stats(
              arenas.count(),
              arenas.pinned(),
              free.largest(),
              Math.max(0, takes - closes),
              Math.max(0, sum(BlockCache::bytes)),
              takes,
              leaks)
          : new Stats(0, 0, 0, 0, 0, takes, leaks);
    }
  }

  @Override
  public String toString() {
    return "the buffer pool for " + access;
  }

  @Override
  protected void release() {
    Reclaimers.remove(this);
    long open = sum(BlockCache::takes) - sum(BlockCache::closes);
    gathered(() -> 0L);
    synchronized (lock) {
      cut.forEach(extent -> requireNonNull(extent.leakWatch).cancel());
      cut.clear();
    }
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
    Block block = cutFree(wanted, false);
    while (block == null) {
      if (beginGrowing()) {
        try {
          return grow(wanted);
        } finally {
          endGrowing();
        }
      }
      block = cutFree(wanted, false);
    }
    return block;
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

  /** Says false after waiting for another thread's arena, which may serve this one too. */
  private boolean beginGrowing() {
    synchronized (lock) {
      // A listener may be running on behalf of that very thread.
      if (growing > 0 && !Callbacks.inside()) {
        Monitors.await(lock, () -> growing == 0);
        return false;
      }
      growing++;
      return true;
    }
  }

  private void endGrowing() {
    synchronized (lock) {
      growing--;
      lock.notifyAll();
    }
  }

  private Block grow(Wanted wanted) {
    Block block = isTooTight(wanted) ? null : gathered(() -> cutFree(wanted, false));
    if (block != null) {
      return block;
    }
    releaseEmptyArenas(wanted.size());
    OwnedMemory arena;
    try {
      arena = addArena(wanted.size(), wanted.length);
    } catch (RdmaException noRoom) {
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

  private Extent wholeOf(OwnedMemory arena, boolean forAnySize) {
    try {
      return new Extent(
          new Arena(arena, forAnySize || arenas.areLargePages()), arena.address(), arena.length());
    } catch (Throwable e) {
      Teardown.undo(
          e,
          () -> {
            arenas.beginRelease();
            arenas.release(List.of(arena));
          });
      throw e;
    }
  }

  private OwnedMemory addArena(long size, long length) {
    // Another thread may be trimming, and its arenas count until they have gone.
    arenas.awaitReleases();
    OwnedMemory arena = arenas.add(size);
    if (arena == null) {
      gathered(() -> releaseEmptyArenas(Long.MAX_VALUE));
      arenas.awaitReleases();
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

  private long releaseEmptyArenas(long tooSmallFor) {
    List<OwnedMemory> empty;
    synchronized (lock) {
      empty = free.takeEmptyArenas(tooSmallFor);
      arenas.beginRelease();
    }
    return arenas.release(empty);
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
      Extent extent = free.take(wanted.size(), wanted.alignment, anywhere);
      return extent == null ? null : newBlock(extent, wanted.length);
    }
  }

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
      if (cut.remove(block.extent)) {
        requireNonNull(block.extent.leakWatch).cancel();
        free.giveBack(block.extent);
      }
    } finally {
      Reference.reachabilityFence(block);
    }
  }

  // Its bytes are not reused, since a view or the card may still reach them.
  private void dropped(Extent extent) {
    synchronized (lock) {
      leaks++;
    }
    Leaks.report(
        "a pooled buffer of up to %s bytes at 0x%x".formatted(extent.size, extent.address),
        this,
        extent.site);
  }

  private long sum(ToLongFunction<BlockCache> count) {
    return Stream.of(caches).mapToLong(count).sum() + count.applyAsLong(uncached);
  }
}
