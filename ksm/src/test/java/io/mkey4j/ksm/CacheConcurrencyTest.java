package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.sim.RegionHook;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CacheConcurrencyTest extends OnRig {
  private final SimulatedDevice device = simulate(SimulatedDevice.builder());
  private final Mapping memory = random(MIB);
  private final long base = memory.address();
  private final RegistrationCache cache =
      domain(PLAIN.with("cache.policy", "manual").with("cache.max_regions", "8")).cache();
  private final CountDownLatch reached = new CountDownLatch(1);
  private final CountDownLatch proceed = new CountDownLatch(1);
  private final RegionHook pause =
      (address, length) -> {
        reached.countDown();
        await(proceed);
        return 0;
      };

  @Test
  void concurrentMissesOnOneRangeRegisterItOnce() throws InterruptedException {
    long before = device.regionsCreated();
    device.onRegister(pause);
    List<Thread> threads =
        Stream.generate(() -> new Thread(() -> cache.acquire(base, 4096, RW).close()))
            .limit(4)
            .toList();
    threads.forEach(Thread::start);
    await(reached);
    while (!threads.stream().allMatch(thread -> thread.getState().name().endsWith("WAITING"))) {
      Thread.onSpinWait();
    }
    proceed.countDown();
    for (Thread thread : threads) {
      thread.join();
    }
    assertThat(device.regionsCreated() - before).isEqualTo(1);
    assertThat(cache.stats().hits()).isEqualTo(3);
  }

  @Test
  void aRangeInvalidatedWhileItIsBeingRegisteredIsNotKept() {
    device.onRegister(pause);
    CompletableFuture<Lease> lease =
        CompletableFuture.supplyAsync(() -> cache.acquire(base, 4096, RW));
    await(reached);
    cache.invalidate(base, 1);
    proceed.countDown();
    assertThat(read(lease.join(), 0, 1)).isEqualTo(memory.get(0, 1));
    lease.join().close();
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void aBlockedReleaseStallsNeitherHitsNorMisses() {
    cache.acquire(base, 64, RW).close();
    cache.acquire(base + 4096, 64, RW).close();
    device.onRelease(pause);
    CompletableFuture<Void> blocked = CompletableFuture.runAsync(() -> cache.invalidate(base, 1));
    await(reached);

    cache.acquire(base + 4096, 64, RW).close();
    cache.acquire(base + 8192, 64, RW).close();

    assertThat(cache.stats().hits()).isEqualTo(1);
    assertThat(blocked).isNotDone();
    proceed.countDown();
    blocked.join();
  }

  @Test
  void eightThreadsWithFailuresAndAListenerThatCallsBackAllFinishAndBalance() throws Exception {
    AtomicInteger registrations = new AtomicInteger();
    device.onRegister(
        (address, length) -> registrations.incrementAndGet() % 10 == 0 ? LibcAbi.EIO : 0);
    LongAdder asked = new LongAdder();
    cache.addListener(
        event -> {
          if (event.kind() == CacheEvent.Kind.MERGE) {
            cache.invalidate(event.key(), 1);
          } else if (event.kind() == CacheEvent.Kind.MISS && event.size() > 1) {
            use(event.key(), 1, asked);
          }
        });
    ExecutorService threads = Executors.newFixedThreadPool(8);
    closing(threads::shutdown);
    List<Callable<Void>> work =
        IntStream.range(0, 8)
            .<Callable<Void>>mapToObj(
                seed ->
                    () -> {
                      Random random = new Random(seed);
                      for (int step = 0; step < 4000; step++) {
                        long address = base + random.nextInt(24) * 4096L;
                        if (random.nextInt(10) == 0) {
                          cache.invalidate(address, 4096);
                        } else {
                          use(address, 1 + random.nextInt(5000), asked);
                        }
                      }
                      return null;
                    })
            .toList();
    for (Future<Void> done : threads.invokeAll(work)) {
      done.get();
    }

    // The listener's own calls cause further events.
    for (long before = -1; before != asked.sum(); ) {
      before = asked.sum();
      cache.whenDelivered().join();
      cache.whenDelivered().join();
    }
    CacheStats stats = cache.stats();
    assertThat(stats.hits() + stats.misses()).isEqualTo(asked.sum());
    assertThat(device.liveRegions()).isEqualTo(stats.regions()).isLessThanOrEqualTo(8);
    assertThat(stats.evictions()).isPositive();
  }

  private void use(long address, int length, LongAdder asked) {
    asked.increment();
    try (Lease lease = cache.acquire(address, length, RW)) {
      assertThat(device.read(lease.rkey(), address, length))
          .isEqualTo(memory.get(address - base, length));
    } catch (RdmaException e) {
      assertThat(e.errno()).as(e.getMessage()).isEqualTo(LibcAbi.EIO);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"detach", "invalidate", "flush"})
  void droppingARangeWaitsForAReleaseThatAnotherThreadHasBegun(String how)
      throws InterruptedException {
    RegistrationCache small = domain(PLAIN.with("cache.max_regions", "1")).cache();
    RegistrationCache.Attachment attached = small.attach(base, 4096, RW);
    device.onRelease((address, length) -> address == base ? pause.call(address, length) : 0);
    CompletableFuture<Void> evicting =
        CompletableFuture.runAsync(() -> small.acquire(base + 8192, 64, RW).close());
    await(reached);
    Thread dropping =
        new Thread(
            Map.<String, Runnable>of(
                    "detach",
                    attached::close,
                    "invalidate",
                    () -> small.invalidate(base, 1),
                    "flush",
                    small::flush)
                .get(how));
    dropping.start();
    while (dropping.isAlive() && dropping.getState() != Thread.State.TIMED_WAITING) {
      Thread.onSpinWait();
    }
    boolean waited = dropping.isAlive();
    proceed.countDown();
    dropping.join();
    evicting.join();
    assertThat(waited).isTrue();
  }

  @Test
  void hitsOnKnownMemoryGoOnWhileTheLockIsHeld() {
    for (int warm = 0; warm < 2; warm++) {
      cache.acquire(base, 4096, RW).close();
    }
    // The predicate runs under the cache's lock.
    CompletableFuture<Void> holding =
        CompletableFuture.runAsync(
            () -> ((RegionCache) cache).dropStale(base, 1, range -> pause.call(0, 0) != 0));
    await(reached);
    for (int hit = 0; hit < 1000; hit++) {
      try (Lease lease = cache.acquire(base + hit, 64, RW)) {
        assertThat(read(lease, 0, 1)).isEqualTo(memory.get(hit, 1));
      }
    }
    assertThat(holding).isNotDone();
    proceed.countDown();
    holding.join();
  }
}
