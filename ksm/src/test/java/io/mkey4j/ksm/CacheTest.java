package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Heap;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CacheTest extends OnRig {
  private static final int PAGE = 4096;
  private static final Settings MANUAL = PLAIN.with("cache.policy", "manual");

  private final Mapping memory = untouched(80 * MIB);
  private final long base = memory.address();
  private final List<String> events = new ArrayList<>();
  private RegistrationCache cache;

  @Test
  void eventsComeInOrderToListenersAndToTheCachesOwnLogger() {
    open(MANUAL.with("cache.max_regions", "1"));
    try (LogCapture log = LogCapture.of("io.mkey4j.cache.host", org.slf4j.event.Level.TRACE)) {
      touch(0, 2, RW);
      touch(1, 1, RW);
      touch(1, 2, RW);
      touch(9, 1, RW);
      cache.invalidate(base, memory.length());
      assertThat(events())
          .containsExactly(
              "MISS 0+2",
              "INSERT 0+2",
              "HIT 1+1",
              "MISS 1+2",
              "MERGE 0+2",
              "INSERT 0+3",
              "MISS 9+1",
              "INSERT 9+1",
              "EVICT 0+3 MAX_REGIONS",
              "INVALIDATE 9+1");
      assertThat(log.lines())
          .hasSize(10)
          .contains(
              "cache=host event=evict thread=%s key=0x%x size=12288 cause=max_regions"
                  .formatted(Thread.currentThread().getName(), base));
    }
    CacheStats stats = cache.stats();
    assertThat(
            List.of(
                stats.hits(),
                stats.misses(),
                stats.merges(),
                stats.evictions(),
                stats.invalidations(),
                stats.regions()))
        .containsExactly(1L, 3L, 1L, 1L, 1L, 0L);
  }

  @Test
  void anUnknownRangeIsSharedOnlyWhileAllOfItIsLeased() {
    open(PLAIN);
    Lease whole = acquire(0, 4, RW);
    Lease part = acquire(0, 1, RW);
    assertThat(part.lkey()).isEqualTo(whole.lkey());

    whole.close();
    // Pages 1 to 3 may have been freed and mapped again by now.
    try (Lease other = acquire(2, 1, RW)) {
      assertThat(other.lkey()).isNotEqualTo(part.lkey());
    }

    assertThat(read(part, 0, 1)).containsExactly(0);
    part.close();
    assertThat(rig().liveRegions()).isZero();
    assertThat(events()).contains("STALE 0+4");
  }

  @Test
  void anAttachedRangeIsKeptUntilItsHandleCloses() {
    open(PLAIN);
    RegistrationCache.Attachment attached = cache.attach(base, 8 * PAGE, RW);
    touch(3, 1, Access.LOCAL_WRITE);
    touch(3, 1, Access.REMOTE_READ);
    touch(7, 2, Access.REMOTE_READ);
    assertThat(cache.stats().hits()).isEqualTo(2);
    assertThat(rig().liveRegions()).isEqualTo(1);
    attached.close();
    attached.close();
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void mergingSpreadsNoRemoteRightEvenAmongTrustedPeers() {
    open(MANUAL.with("ksm.trust_peers", "yes"));
    touch(0, 2, Access.LOCAL_WRITE);
    touch(2, 2, RW);
    try (Lease lease = acquire(1, 2, Access.REMOTE_READ)) {
      assertRefused(() -> read(lease, -1, 1));
      assertRefused(() -> read(lease, 2 * PAGE, 1));
    }
    assertThat(cache.stats().merges()).isZero();
  }

  @Test
  void tinyNeighboursShareTheirPagesAndStatisticsCountThose() {
    open(MANUAL);
    for (int element = 0; element < 2 * PAGE / 8; element++) {
      cache.acquire(base + 8L * element, 4, RW).close();
    }
    assertThat(List.of(cache.stats().misses(), cache.stats().bytes()))
        .containsExactly(2L, 2L * PAGE);
  }

  @Test
  void aTrustedPeersKeyDoesNotTakeInTheRestOfItsPage() {
    open(MANUAL.with("ksm.trust_peers", "yes"));
    try (Lease lease = cache.acquire(base + 8, 4, RW)) {
      assertRefused(() -> read(lease, 4, 1));
    }
  }

  @ParameterizedTest
  @CsvSource({"5000, 5000", "4096, 8192"})
  void aSweepOfNeighboursRegistersASmallMultipleOfItsBytes(int step, int length) {
    AtomicLong registered = new AtomicLong();
    simulate(SimulatedDevice.builder())
        .onRegister((address, bytes) -> registered.addAndGet(bytes) < 0 ? 1 : 0);
    open(MANUAL);
    long start = untouched(4 * MIB).address();
    for (int i = 0; i < 500; i++) {
      cache.acquire(start + (long) i * step, length, RW).close();
    }
    assertThat(registered.get()).isLessThan(500L * length * 10);
  }

  @Test
  void whenTheMergedRangeFailsTheExactOneIsTried() {
    open(MANUAL);
    memory.protect(0, PAGE, LibcAbi.PROT_READ);
    touch(0, 2, Access.LOCAL_READ);
    touch(1, 2, Access.LOCAL_WRITE);
    assertThat(events()).endsWith("MISS 1+2", "INSERT 1+2");
  }

  @Test
  void theLeastRecentlyUsedIdleEntryGoesFirst() {
    open(MANUAL.with("cache.max_bytes", "12k"));
    Lease held = acquire(0, 1, RW);
    touch(2, 1, RW);
    touch(4, 1, RW);
    touch(2, 1, RW);
    touch(6, 1, RW);
    assertThat(events())
        .filteredOn(event -> event.startsWith("EVICT"))
        .containsExactly("EVICT 4+1 MAX_BYTES");
    held.close();
  }

  @Test
  void entriesLeasedBeyondTheLimitGoWhenTheyAreGivenBack() {
    open(MANUAL.with("cache.max_regions", "2"));
    List<Lease> leases = IntStream.range(0, 12).mapToObj(i -> acquire(i / 2, 1, RW)).toList();
    assertThat(rig().liveRegions()).isEqualTo(6);
    leases.forEach(Lease::close);
    assertThat(rig().liveRegions()).isEqualTo(2);
  }

  @Test
  void aSmallKeyTableIsServedByEvictionUntilEveryKeyIsLeased() {
    simulate(SimulatedDevice.builder().maxKeys(64).memlock(GIB));
    open(MANUAL);
    for (int i = 0; i < 10_000; i++) {
      touch(2L * i, 1, RW);
    }
    assertThat(events()).contains("EVICT 0+1 PRESSURE");
    IntStream.range(0, 64).forEach(i -> acquire(2L * i, 1, RW));
    assertThat(failure(Reason.OUT_OF_KEYS, () -> acquire(200, 1, RW)))
        .hasMessageContaining("ran out of keys")
        .hasMessageNotContaining("memlock");
  }

  @Test
  void memlockIsRelievedByEviction() {
    simulate(SimulatedDevice.builder().memlock(8 * PAGE));
    open(MANUAL);
    IntStream.range(0, 8).forEach(i -> touch(2L * i, 1, RW));
    touch(100, 5, RW);
    assertThat(cache.stats().evictions()).isEqualTo(5);
  }

  @Test
  void aLargeMissIsChunked() {
    open(CHUNKED);
    assertShowsExactly(acquire(0, 1024, RW), memory, 0);
    assertThat(rig().liveRegions()).isEqualTo(4);
  }

  @Test
  void misuseIsAnException() {
    KeyDomain domain = open(MANUAL);
    touch(0, 2, RW);
    for (long length : new long[] {0, -1, Long.MAX_VALUE}) {
      assertThatIllegalArgumentException().isThrownBy(() -> cache.acquire(base, length, RW));
    }
    Lease local = acquire(0, 1, Access.LOCAL_WRITE);
    assertThatIllegalStateException().isThrownBy(local::rkey);
    Lease closed = acquire(0, 1, RW);
    closed.close();
    assertThatIllegalStateException().isThrownBy(closed::lkey);
    domain.close();
    assertThatIllegalStateException().isThrownBy(local::lkey);
    assertThatIllegalStateException().isThrownBy(() -> acquire(0, 1, RW));
    local.close();
  }

  @Test
  void aRegionCostsAtMost512BytesOfHeapWithTheSimulatorsShare() {
    int regions = 200_000;
    long pages = untouched((long) regions * PAGE).address();
    RegistrationCache large = domain(MANUAL.with("cache.max_regions", "inf")).cache();
    long before = Heap.live();
    for (long i = 0; i < regions; i++) {
      large.acquire(pages + i * PAGE, 100, Access.REMOTE_READ).close();
    }
    assertThat(large.stats().regions()).isEqualTo(regions);
    assertThat((Heap.live() - before) / regions).isBetween(50L, 512L);
  }

  @Test
  void aCompiledHitAllocatesOnlyItsLease() {
    ProcessResult result = ChildJvm.of(Hits.class).jvmOption("-XX:TieredStopAtLevel=4").run();
    assertThat(result.stdout().strip())
        .as(result.stderr())
        .matches("([0-9]|[1-5][0-9]|6[0-4]) bytes a hit, 0 registrations");
  }

  static final class Hits {
    private static final int BATCH = 100_000;

    public static void main(String[] arguments) {
      SimulatedDevice device = SimulatedDevice.builder().build();
      RegistrationCache cache = KeyDomain.on(device.protectionDomain(), MANUAL).cache();
      long address = Libc.mapAnonymous(1 << 28);
      // The first round misses, as a real program's does.
      Runnable hits =
          () -> IntStream.range(0, BATCH).forEach(i -> hit(cache, address + (i % 20_000) * 8192L));
      hits.run();
      long created = device.regionsCreated();
      long least = Long.MAX_VALUE;
      for (int round = 0; round < 1000 && least > 64; round++) {
        least = Math.min(least, allocatedBy(hits) / BATCH);
      }
      System.out.println(
          least + " bytes a hit, " + (device.regionsCreated() - created) + " registrations");
    }

    private static void hit(RegistrationCache cache, long address) {
      try (Lease lease = cache.acquire(address, 4096, RW)) {
        if (lease.lkey() == 0) {
          throw new AssertionError();
        }
      }
    }
  }

  @Test
  void aHugeRegionCostsLittleHeapWhereverItIsHit() {
    simulate(SimulatedDevice.builder().faultPages(false));
    RegistrationCache large =
        domain(
                PLAIN
                    .with("cache.max_bytes", "inf")
                    .with("ksm.threshold", "inf")
                    .with("ksm.prefault_threshold", "inf"))
            .cache();
    Mapping huge = untouched(200 * GIB + MIB);
    long before = Heap.live();
    large.attach(huge.address(), PAGE + 1, RW);
    large.attach(huge.address() + PAGE + 1, 200 * GIB, RW);
    large.acquire(huge.address(), 1, RW).close();
    for (long at = 2 * PAGE; at < 200 * GIB; at += 3 * MIB) {
      large.acquire(huge.address() + at, 100, RW).close();
    }
    assertThat(large.stats().misses()).isEqualTo(2);
    assertThat(Heap.live() - before).isLessThan(256 * KIB);
  }

  @Test
  @Tag("java25")
  void virtualThreadsLeaveNothingBehind() throws Exception {
    RegistrationCache shared = domain(PLAIN).cache();
    shared.attach(base, MIB, RW);
    ExecutorService threads =
        (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    closing(threads::shutdown);
    Callable<Object> hit = Executors.callable(() -> shared.acquire(base, 64, RW).close());
    for (int batch = 0; batch < 10; batch++) {
      threads.invokeAll(Collections.nCopies(1000, hit));
    }
    long before = Heap.live();
    for (int batch = 0; batch < 100; batch++) {
      threads.invokeAll(Collections.nCopies(1000, hit));
    }
    assertThat(shared.stats().hits()).isEqualTo(110_000);
    assertThat(Heap.live() - before).isLessThan(MIB);
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 1024, 20_000})
  void anyNumberOfOpenHitsKeepsTheKeyUntilTheLastCloses(int count) {
    cache = domain(MANUAL).cache();
    List<Lease> leases = IntStream.range(0, count).mapToObj(i -> acquire(0, 1, RW)).toList();
    cache.invalidate(base, 1);
    for (Lease lease : leases) {
      assertThat(read(lease, 0, 1)).containsExactly(0);
      lease.close();
      lease.close();
    }
    assertThat(cache.stats().hits()).isEqualTo(count - 1);
    assertThat(rig().liveRegions()).isZero();
  }

  private KeyDomain open(Settings settings) {
    KeyDomain domain = domain(settings);
    cache = domain.cache();
    cache.addListener(
        event ->
            events.add(
                event.kind()
                    + " "
                    + (event.key() - base) / PAGE
                    + "+"
                    + event.size() / PAGE
                    + event.cause().map(cause -> " " + cause).orElse("")));
    return domain;
  }

  private Lease acquire(long page, long pages, Access access) {
    return cache.acquire(base + page * PAGE, pages * PAGE, access);
  }

  private void touch(long page, long pages, Access access) {
    acquire(page, pages, access).close();
  }

  private List<String> events() {
    cache.whenDelivered().join();
    return events;
  }
}
