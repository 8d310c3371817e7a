package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Pagemap;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ShortageTest extends OnRig {
  private static final Settings MANUAL = CREATED.with("cache.policy", "manual");

  private final long base = untouched(64 * MIB).address();

  @Test
  @Tag("standin")
  void aProbeReportsACauseAndDoesNotLogIt() {
    rig().set("NO_DEVX", 1);
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.INFO)) {
      assertThat(KeyDomain.probe().explain()).contains("without KSM");
      KeyDomain.open("mlx5_0", PLAIN).close();
      assertThat(log.lines()).singleElement().asString().contains("without indirect keys");
    }
  }

  @Test
  void aShortageWhileADomainOpensCostsIndirectKeysOnlyWhileItLasts() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    device.onRegister((address, length) -> LibcAbi.ENOMEM);
    KeyDomain domain = domain(CHUNKED);
    assertThat(domain.missingCapability(KeyKind.GATHERED)).get().asString().contains("ENOMEM");
    assertThat(failure(Reason.UNKNOWN, () -> domain(PLAIN.with("mlx5.devx", "yes"))))
        .hasMessageContaining("no room for its trial");

    device.onRegister((address, length) -> 0);
    assertThat(domain.allocate(4 * MIB, RW).plan().chunks()).hasSizeGreaterThan(1);
    assertThat(domain.allocate(8, RW).grant(0, 8, RW).explain()).contains("pooled");
    assertThat(domain.missingCapability(KeyKind.GATHERED)).isEmpty();
  }

  @Test
  void aCauseIsLoggedOnceForAllDomainsOfAProtectionDomain() {
    simulate(SimulatedDevice.builder().devx(false));
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.INFO)) {
      for (int i = 0; i < 15; i++) {
        try (KeyDomain domain = domain(PLAIN);
            OwnedMemory memory = domain.allocate(8, RW)) {
          memory.grant(0, 8, RW).close();
          assertThat(domain.stats().fallbacks()).containsEntry("own_region", 1L);
        }
      }
      assertThat(log.lines())
          .satisfiesExactly(
              first -> assertThat(first).contains("without indirect keys"),
              second -> assertThat(second).contains("a registration of its own"));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {LibcAbi.ENOMEM, LibcAbi.EAGAIN, LibcAbi.ENOSPC, LibcAbi.EBUSY, 0})
  void everyAnswerThatCanMeanAShortageEvictsFirst(int errno) {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(MANUAL);
    Registration pool = closing(domain.register(base + MIB, 4096, RW));
    domain.cache().acquire(base, 4096, RW).close();
    if (errno == 0) {
      device.failKeyCreation(1);
      pool.grant(0, 8, RW).close();
    } else {
      device.failRegistration(1, errno);
      domain.register(base, 8, RW).close();
    }
    assertThat(domain.cache().stats().evictions()).isEqualTo(1);
    assertThat(domain.stats().failures()).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(ints = {200, 2000})
  void aRefusalThatNoEvictionCuresIsTriedABoundedNumberOfTimes(int idle) {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(MANUAL);
    IntStream.range(0, idle)
        .forEach(i -> domain.cache().acquire(base + i * 8192L, 4096, RW).close());
    AtomicInteger tries = new AtomicInteger();
    device.onRegister(
        (address, length) -> {
          if (length != 1) {
            return 0;
          }
          // Others keep giving it something to evict.
          domain.cache().acquire(base + (idle + tries.incrementAndGet()) * 8192L, 4096, RW).close();
          return LibcAbi.ENOMEM;
        });
    failure(Reason.UNKNOWN, () -> domain.register(base, 1, RW));
    assertThat(tries).hasValue(17);
  }

  @ParameterizedTest
  @ValueSource(ints = {16, 48})
  void aRangeBeyondTheMemlockLimitEvictsNothingAndALargeOneFaultsNothingIn(int mebibytes) {
    simulate(SimulatedDevice.builder().memlock(8 * MIB));
    KeyDomain domain = domain(MANUAL);
    domain.cache().acquire(base + 60 * MIB, 4096, RW).close();
    for (Settings settings : List.of(MANUAL, CHUNKED)) {
      failure(
          Reason.MEMLOCK,
          () ->
              (settings.equals(MANUAL) ? domain : domain(settings))
                  .register(base, (long) mebibytes * MIB, RW));
    }
    assertThat(domain.cache().stats().evictions()).isZero();
    assertThat(LongStream.range(0, mebibytes).filter(at -> Libc.isResident(base + at * MIB)))
        .isEmpty();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void anotherDomainsIdleEntriesGiveWayFirstUnlessItIsOnAnotherDevice(boolean memlock) {
    simulate(
        memlock
            ? SimulatedDevice.builder().memlock(40 * 4096)
            : SimulatedDevice.builder().maxKeys(40));
    RegistrationCache hoarder = domain(MANUAL).cache();
    RegistrationCache second = closing(KeyDomain.on(rig().newPd(), MANUAL)).cache();
    RegistrationCache elsewhere =
        closing(KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), MANUAL)).cache();
    for (int i = 0; i < 100; i++) {
      hoarder.acquire(base + i * 8192L, 1, RW).close();
      elsewhere.acquire(base + i * 8192L, 1, RW).close();
    }
    for (int i = 0; i < 100; i++) {
      second.acquire(base + i % 4 * 8192L, 1, RW).close();
    }
    assertThat(second.stats().misses()).isEqualTo(4);
    assertThat(elsewhere.stats().evictions()).isZero();
  }

  @Test
  void aMemlockRefusalIsNamedEvenIfTheRivalHasLetGoSince() {
    SimulatedDevice device = simulate(SimulatedDevice.builder().memlock(8 * MIB));
    KeyDomain domain = domain(MANUAL);
    Registration rival = domain.register(base, 6L * MIB, RW);
    device.onRegister(
        (address, length) -> {
          rival.close();
          return LibcAbi.ENOMEM;
        });
    assertThat(failure(Reason.MEMLOCK, () -> domain.register(base, 4L * MIB, RW)))
        .hasMessageContaining("other threads");
  }

  @Test
  void idleFilesLeaveAQuarterOfTheMemlockLimit(@TempDir Path folder) throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder().memlock(8 * MIB));
    List<KeyDomain> domains = List.of(domain(PLAIN), domain(PLAIN));
    for (int i = 0; i < 20; i++) {
      domains
          .get(i % 2)
          .files()
          .acquire(Files.write(folder.resolve("f" + i), new byte[MIB]), 0, MIB)
          .close();
    }
    assertThat(device.pinnedBytes()).isEqualTo(6 * MIB);
    assertThat(domains.get(0).stats().budget().memlock().room()).isEqualTo(2 * MIB);
  }

  @Test
  void moreThanTheHostHasIsRefusedBeforeAPageIsTouched() {
    KeyDomain domain = domain(PLAIN);
    Budget.Limit memory = domain.stats().budget().memory();
    long vast = untouched(memory.size()).address();
    List<Runnable> calls =
        List.of(
            () -> domain.register(vast, memory.size(), RW),
            () -> KeyDomain.registerOnAll(List.of(domain), Request.of(vast, memory.size(), RW)),
            () -> domain.cache().acquire(vast, memory.size(), RW));
    calls.forEach(
        call -> assertThat(failure(Reason.LIMIT, call)).hasMessageContaining(memory.name()));
    assertThat(Libc.isResident(vast)).isFalse();
  }

  @Test
  void memoryThatHasOnlyBeenReadIsNotTakenToBeInUse() {
    long length = 8 * MIB;
    Mapping memory = untouched(length);
    Libc.madvise(memory.address(), length, LibcAbi.MADV_POPULATE_READ);
    Libc.madvise(memory.address(), length / 2, LibcAbi.MADV_POPULATE_WRITE);
    assertThat(Libc.absentBytes(memory.address(), length)).isZero();
    try (Pagemap pagemap = new Pagemap()) {
      assertThat(pagemap.uncopiedBytes(memory.address(), memory.address() + length))
          .isBetween(length / 4, length / 2);
    }
  }

  @Test
  void aProcessKeepsToItsShareInAllDomainsAndWhatIsIdleGivesWay() {
    simulate(SimulatedDevice.builder());
    KeyDomain other = domain(PLAIN.with("cache.policy", "manual"));
    long before = domain(PLAIN.with("ksm.max_bytes", "1")).stats().budget().memory().held();
    KeyDomain domain = domain(PLAIN.with("ksm.max_bytes", "" + (before + 8 * MIB)));
    long base = untouched(16 * MIB).address();
    other.cache().acquire(base, 4 * MIB, RW).close();
    OwnedMemory first = domain.allocate(3 * MIB, RW);
    assertThat(domain.stats().budget().memory().name()).isEqualTo("ksm.max_bytes");
    assertThat(domain.stats().budget().memory().room()).isEqualTo(MIB);

    closing(domain.register(base + 8 * MIB, 4 * MIB, RW));
    assertThat(other.cache().stats().evictions()).isEqualTo(1);
    assertThat(failure(Reason.LIMIT, () -> domain.allocate(2 * MIB, RW)))
        .hasMessageContaining("ksm.max_bytes");
    first.close();
    domain.allocate(4 * MIB, RW).close();
  }

  @Test
  @Tag("standin")
  void openingAConnectionEvictsWhatIsIdle() {
    rig().set("MEMLOCK", MIB);
    KeyDomain domain = domain(MANUAL);
    domain.cache().acquire(base, MIB, RW).close();
    Connection.open(domain.protectionDomain()).close();
    assertThat(domain.cache().stats().evictions()).isEqualTo(1);
    closing(domain.cache().acquire(base, MIB, RW));
    assertThatThrownBy(() -> Connection.open(domain.protectionDomain()))
        .hasMessageContaining("ENOMEM");
  }

  @Test
  void aShortageWaitsForAnIdleArenaThatAnotherThreadIsReleasing() throws InterruptedException {
    SimulatedDevice device = simulate(SimulatedDevice.builder().memlock(8 * MIB));
    KeyDomain domain = domain(CREATED);
    BufferPool idle = domain.poolBuilder(RW).initialBytes(7 * MIB).build();
    CountDownLatch releasing = new CountDownLatch(1);
    CountDownLatch proceed = new CountDownLatch(1);
    device.onRelease(
        (address, length) -> {
          releasing.countDown();
          await(proceed);
          return 0;
        });
    CompletableFuture<Long> trimmed = CompletableFuture.supplyAsync(idle::trim);
    await(releasing);
    CompletableFuture<OwnedMemory> served = new CompletableFuture<>();
    Thread needy =
        new Thread(
            () -> served.completeAsync(() -> domain.allocate(2 * MIB, RW), Runnable::run).join());
    needy.start();
    awaitUntil(() -> served.isDone() || needy.getState() == Thread.State.TIMED_WAITING);

    proceed.countDown();

    assertThat(served.join().length()).isEqualTo(2 * MIB);
    assertThat(trimmed.join()).isEqualTo(7 * MIB);
    needy.join();
  }

  @Test
  void aSmallShortfallTakesOneSmallArenaOfAnIdlePool() {
    simulate(SimulatedDevice.builder().memlock(64 * MIB));
    KeyDomain domain = domain(CREATED);
    BufferPool idle = domain.pool(RW);
    Lease.closeAll(IntStream.range(0, 32).mapToObj(i -> idle.take(MIB)).toList());
    long pinned = idle.stats().pinnedBytes();
    domain.register(base, domain.stats().budget().memlock().room(), RW);

    domain.register(base, 4096, RW);

    assertThat(pinned - idle.stats().pinnedBytes()).isEqualTo(2 * MIB);
  }

  @Test
  void aCancelEndsTheRetries() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(MANUAL);
    IntStream.range(0, 50).forEach(i -> domain.cache().acquire(base + i * 8192L, 4096, RW).close());
    CompletableFuture<PendingRegistration> pending = new CompletableFuture<>();
    device.onRegister((address, length) -> pending.join().cancel() ? LibcAbi.ENOMEM : 0);
    pending.complete(domain.registerAsync(Request.of(base, 1, RW)));
    assertThatThrownBy(pending.join().result()::join)
        .isInstanceOf(java.util.concurrent.CancellationException.class);
    assertThat(domain.cache().stats().evictions()).isZero();
  }

  @Test
  void aListenerMayCloseTheRegistrationWhoseGrantEvicts() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(MANUAL);
    Registration pool = domain.register(base + MIB, 4096, RW);
    domain.cache().acquire(base, 4096, RW).close();
    domain.cache().addListener(event -> pool.close());
    device.failKeyCreation(1);

    Throwable closedFirst = catchThrowable(() -> pool.grant(0, 8, RW));

    domain.cache().whenDelivered().join();
    assertThat(closedFirst == null || closedFirst instanceof IllegalStateException)
        .as("%s", closedFirst)
        .isTrue();
    assertThat(List.of(device.liveRegions(), domain.stats().keys())).containsOnly(0L);
  }
}
