package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.KeySlots;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.plan.Chunking;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.Mr;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;

/** A cache that starts with one entry, over regions that only count their releases. */
final class StressedCache extends Node implements Pinner {
  static final long FIRST = 4096;

  final RegionCache cache;

  private final AtomicInteger made = new AtomicInteger();
  private final AtomicLongArray releases = new AtomicLongArray(8);

  private final AtomicLongArray addresses = new AtomicLongArray(8);

  private record CountingRegion(int lkey, int rkey, AtomicLongArray releases) implements Mr {
    @Override
    public void release() {
      releases.incrementAndGet(lkey);
    }
  }

  StressedCache() {
    this(1);
  }

  StressedCache(int maxRegions) {
    // One stripe, so that the threads also fight over slots.
    cache =
        new RegionCache(
            "stress",
            this,
            Runnable::run,
            this,
            null,
            new CacheOptions(CachePolicy.MANUAL, maxRegions, Long.MAX_VALUE, false, true, false, 1),
            new SendQueues());
    // The miss, then the hit after which no other takes the lock.
    acquire(FIRST).close();
    acquire(FIRST).close();
  }

  Lease acquire(long address) {
    return cache.acquire(address, 64, Access.LOCAL_WRITE);
  }

  /** Holds a lease around {@code meanwhile}, and says whether its key outlasted that. */
  boolean keyOutlasts(long address, Runnable meanwhile) {
    try (Lease lease = acquire(address)) {
      meanwhile.run();
      return isAlive(lease);
    }
  }

  /** Slots whose next hit takes no lock. */
  KeySlots slots() {
    KeySlots slots = cache.slots(1, Access.LOCAL_WRITE);
    slots.acquire(0, FIRST, 64);
    slots.release(0);
    return slots;
  }

  /** Whether a key is live, and is one of the first entry's range. */
  boolean servesFirst(int lkey) {
    return releases.get(lkey) == 0 && addresses.get(lkey) == FIRST;
  }

  /** Frees the first entry's tag, and has another entry take it and be counted. */
  void passTagOn() {
    cache.invalidate(FIRST, 1);
    acquire(2 * FIRST).close();
    acquire(2 * FIRST).close();
    cache.invalidate(2 * FIRST, 1);
  }

  boolean isAlive(Lease lease) {
    try {
      return releases.get(lease.lkey()) == 0;
    } catch (IllegalStateException released) {
      return false;
    }
  }

  /** Spins, which keeps a race open without parking. */
  static void linger(int spins) {
    for (int spin = 0; spin < spins; spin++) {
      Thread.onSpinWait();
    }
  }

  boolean eachKeyIsReleasedOnce() {
    cache.flush();
    return IntStream.range(0, made.get()).allMatch(key -> releases.get(key) == 1);
  }

  @Override
  public PinnedRange pin(long address, long length, Access access) {
    int key = made.getAndIncrement();
    addresses.set(key, address);
    PinnedRange pinned =
        new PinnedRange(
            RegistrationSpec.of(address, length, access), Chunking.none(address, length));
    pinned.add(0, new CountingRegion(key, key, releases));
    return pinned;
  }

  @Override
  public void release(PinnedRange pinned) {
    pinned.region(0).release();
  }

  @Override
  public KeyContext context() {
    throw new UnsupportedOperationException("these regions have no device");
  }

  @Override
  protected void deallocate() {}
}
