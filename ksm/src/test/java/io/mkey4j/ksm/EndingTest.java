package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Closing in any order, refused releases, and what an end leaves behind. */
class EndingTest extends OnRig {
  private static final Duration LONG = Duration.ofHours(1);

  private final SimulatedDevice device = simulate(SimulatedDevice.builder().devx(false));
  private final KeyDomain domain = domain(PLAIN);
  private final BufferPool pool = domain.pool(RW);

  @ParameterizedTest
  @ValueSource(strings = {"table", "owns", "callback"})
  void aScopeAndItsDomainCloseAtOnce(String pattern) throws InterruptedException {
    for (int round = 0; round < 100; round++) {
      KeyDomain tenant = tenant();
      GrantScope scope = tenant.scope("client", LONG);
      Set<GrantScope> table = Collections.synchronizedSet(new HashSet<>(Set.of(scope)));
      CompletableFuture<Void> ended =
          scope
              .whenEnded()
              .thenRun(pattern.equals("callback") ? tenant::close : () -> table.remove(scope));
      if (pattern.equals("owns")) {
        scope.own(tenant);
      }
      scope.grant(scope.own(tenant.allocate(4096, RW)), RW);
      Thread client = new Thread(scope::close);
      client.start();

      if (pattern.equals("table")) {
        synchronized (table) {
          List.copyOf(table).forEach(GrantScope::close);
        }
      }
      tenant.close();

      client.join();
      ended.join();
      assertThat(device.liveRegions()).isZero();
    }
  }

  @Test
  void aStalledListenerDelaysNeitherTheCacheNorAnotherListenerNorAClose() {
    long address = untouched(MIB).address();
    CountDownLatch finish = new CountDownLatch(1);
    CountDownLatch heard = new CountDownLatch(3);
    domain.cache().addListener(event -> await(finish));
    domain.cache().addListener(event -> heard.countDown());

    domain.cache().acquire(address, 8, RW).close();
    await(heard);
    domain.close();

    assertThat(domain.cache().whenDelivered()).isNotDone();
    finish.countDown();
    domain.cache().whenDelivered().join();
  }

  @Test
  void aListenerThatFallsFarBehindMissesEventsAndThatIsLoggedOnce() {
    PooledBuffer buffer = pool.take(8);
    CountDownLatch finish = new CountDownLatch(1);
    AtomicInteger heard = new AtomicInteger();
    domain
        .cache()
        .addListener(
            event -> {
              await(finish);
              heard.incrementAndGet();
            });
    try (LogCapture log = LogCapture.of("io.mkey4j.cache.host", org.slf4j.event.Level.WARN)) {
      for (int hit = 0; hit < 70_000; hit++) {
        domain.cache().acquire(buffer.address(), 8, RW).close();
      }
      assertThat(log.lines()).singleElement().asString().contains("65536 events behind");
    }
    finish.countDown();
    domain.cache().whenDelivered().join();
    assertThat(heard).hasValueBetween(65_536, 65_537);
  }

  @ParameterizedTest
  @ValueSource(strings = {"buffer", "shared", "part", "owned", "grant", "cached"})
  void aRefusedRevocationIsThrownKeepsItsBytesAndIsRepeatedUnasked(String kind) {
    SharedBuffer shared = SharedBuffer.take(pool, 8);
    Lease lease =
        switch (kind) {
          case "part" -> shared.lease(0, 4);
          case "cached" -> domain.cache().acquire(untouched(MIB).address(), 8, RW);
          default -> shared.buffer();
        };
    Grant grant = lease.grant(RW);
    RemoteKey key = grant.remote();
    GrantScope scope = domain.scope("client", LONG);
    scope.own(lease);
    refuseReleases(true);

    assertThatThrownBy(
            switch (kind) {
              case "shared" -> shared::release;
              case "owned" -> scope::close;
              case "grant" -> grant::close;
              default -> lease::close;
            })
        .hasMessageContaining("EBUSY");

    assertThat(isDead(key)).isFalse();
    assertThat(pool.stats().liveBuffers()).isOne();
    assertThat(scope.whenEnded()).isNotDone();
    refuseReleases(false);
    awaitUntil(() -> isDead(key));
    shared.release();
    awaitUntil(() -> pool.stats().liveBuffers() == 0);
  }

  @Test
  void anArenaThatCouldNotBeTrimmedStillCountsAndGoesLater() {
    pool.take(8).close();
    refuseReleases(true);
    assertThatThrownBy(pool::trim).hasMessageContaining("EBUSY");
    assertThat(pool.stats().pinnedBytes()).isEqualTo(2 * MIB);

    refuseReleases(false);

    awaitUntil(() -> pool.stats().pinnedBytes() == 0);
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void whatAFailedRegistrationCouldNotUndoGoesLater() {
    Request failing =
        Request.of(untouched(MIB).address(), MIB, RW)
            .progress(
                (phase, done, total) -> {
                  throw new ArithmeticException();
                });
    refuseReleases(true);
    assertThatThrownBy(() -> domain.register(failing)).isInstanceOf(ArithmeticException.class);
    assertThat(device.liveRegions()).isOne();

    refuseReleases(false);

    awaitUntil(() -> device.liveRegions() == 0);
  }

  @Test
  void aClosedTenantLeavesNothingOnABufferAndLetsGoOfASharedOne() {
    SharedBuffer shared = SharedBuffer.take(pool, 8);
    KeyDomain tenant = tenant();
    WeakReference<KeyDomain> gone = new WeakReference<>(tenant);
    shared.buffer().on(tenant).remote();
    shared.leaseOn(tenant).remote();
    System.gc();

    tenant.close();
    tenant = null;

    collectUntil(() -> gone.get() == null);
    shared.release();
    assertThat(pool.stats().liveBuffers()).isZero();
  }

  @Test
  void aLostSecondCardEndsItsLeasesUnasked() {
    SimulatedDevice second = SimulatedDevice.builder().build();
    SharedBuffer shared = SharedBuffer.take(pool, 8);
    Lease there = shared.leaseOn(closing(KeyDomain.on(second.protectionDomain(), PLAIN)));
    there.remote();
    shared.release();

    second.lose();

    awaitUntil(() -> pool.stats().liveBuffers() == 0);
    assertThatIllegalStateException().isThrownBy(there::lkey);
  }

  @Test
  void aScopeForgetsWhatHasBeenClosed() {
    GrantScope scope = domain.scope("client", LONG);
    List<WeakReference<Object>> gone = new ArrayList<>();
    for (Supplier<AutoCloseable> maker :
        List.<Supplier<AutoCloseable>>of(
            () -> pool.take(8),
            () -> domain.allocate(8, RW),
            () -> domain.pool(RW),
            () -> domain.scope("inner", LONG),
            this::tenant,
            () -> domain.registerSegments(Request.of(untouched(MIB).address(), 8, RW)))) {
      gone.add(ownAndClose(scope, maker));
    }

    collectUntil(() -> gone.stream().allMatch(each -> each.get() == null));
    assertThat(domain.dump()).contains("keys=0 bytes=0");
  }

  @ParameterizedTest
  @ValueSource(strings = {"more rights", "invalidated", "relaxed"})
  void aLeaseWithAKeyOfItsOwnEndsWithTheMemoryThatItLiesIn(String why, @TempDir Path folder)
      throws IOException {
    OwnedMemory memory =
        why.equals("relaxed")
            ? domain.map(
                Files.write(folder.resolve("data"), new byte[8]),
                0,
                8,
                Access.REMOTE_READ,
                request -> request.relaxedOrdering(true))
            : domain.allocate(8, why.equals("invalidated") ? RW : Access.LOCAL_READ);
    if (why.equals("invalidated")) {
      domain.cache().invalidate(memory.address(), 8);
    }
    Lease lease =
        domain
            .cache()
            .acquire(memory.address(), 8, why.equals("relaxed") ? Access.REMOTE_READ : RW);
    lease.remote();
    assertThat(domain.cache().stats().misses()).isOne();

    memory.close();

    assertThatIllegalStateException().isThrownBy(lease::lkey);
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void aDroppedBufferIsReportedAlthoughItIsOnAnotherDomain() {
    KeyDomain tenant = closing(tenant());
    pool.take(8).on(tenant).remote();
    SharedBuffer.take(pool, 8).leaseOn(tenant).remote();

    collectUntil(() -> pool.stats().leaks() == 2);
  }

  @Test
  void aRequestKeepsABufferThatIsClosedUnderItOnAnotherDomain() {
    KeyDomain tenant = closing(tenant());
    PooledBuffer buffer = pool.take(8);
    Connection connection = closing(Connection.open(tenant.protectionDomain()));
    connection.connect(connection.address());
    connection.read(1, tenant.allocate(8, RW).remote(), buffer.on(tenant), 0);

    buffer.close();

    assertThat(pool.stats().liveBuffers()).isOne();
    connection.await(LONG).get(0).check();
    assertThat(pool.stats().liveBuffers()).isZero();
  }

  @Test
  void theBytesOfASharedBufferOutlastItsPoolButItsKeysDoNot() {
    SharedBuffer shared = SharedBuffer.take(pool, 8);
    long address = shared.buffer().address();
    ByteBuffer view = shared.buffer().view().put(0, (byte) 7);
    RemoteKey key = shared.buffer().remote();

    domain.close();

    assertThat(isDead(key)).isTrue();
    assertThat(view.get(0)).isEqualTo((byte) 7);
    shared.release();
    assertThat(Libc.isResident(address)).isFalse();
  }

  private KeyDomain tenant() {
    return KeyDomain.on(device.newProtectionDomain(), PLAIN);
  }

  private static WeakReference<Object> ownAndClose(
      GrantScope scope, Supplier<AutoCloseable> maker) {
    AutoCloseable thing = scope.own(maker.get());
    assertThat(catchThrowable(thing::close)).isNull();
    return new WeakReference<>(thing);
  }

  private void refuseReleases(boolean refuse) {
    device.onRelease((address, length) -> refuse ? LibcAbi.EBUSY : 0);
  }

  private boolean isDead(RemoteKey key) {
    return isRefused(() -> device.read(key.rkey(), key.iova(), 1));
  }
}
