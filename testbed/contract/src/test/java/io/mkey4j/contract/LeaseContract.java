package io.mkey4j.contract;

import static io.mkey4j.contract.Sources.CONTENT;
import static io.mkey4j.contract.Sources.READ;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.contract.Sources.Kind;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What every kind of lease promises, with bytes that move through its keys. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class LeaseContract {
  static final Settings DEFAULTS =
      Settings.defaults().withStrict("ksm.grants", System.getProperty("testbed.grants", "auto"));
  private static final Duration WAIT = Duration.ofSeconds(30);

  @Target(ElementType.METHOD)
  @Retention(RetentionPolicy.RUNTIME)
  @ParameterizedTest
  @MethodSource("kinds")
  @interface EachKind {}

  Sources sources;
  Path folder;

  abstract Stream<Kind> kinds();

  @BeforeEach
  final void open(@TempDir Path temporary) {
    folder = temporary;
    sources = new Sources(Rig.open(), DEFAULTS, folder);
  }

  @AfterEach
  final void close() throws Exception {
    sources.close();
  }

  @EachKind
  void everyKeyReachesExactlyTheLeaseAndIsDeadWhenItCloses(Kind kind) {
    Lease lease = sources.lease(kind);
    Grant grant = lease.grant(READ);
    List<RemoteKey> keys =
        List.of(
            lease.remote(),
            RemoteKey.of(lease.iova(), lease.length(), lease.rkey(), READ),
            grant.remote());
    for (RemoteKey key : keys) {
      assertThat(read(key, 0, CONTENT.length)).isEqualTo(CONTENT);
      assertRefused(() -> read(key, -1, 1));
      assertRefused(() -> read(key, CONTENT.length, 1));
      assertRefused(() -> sources.rig.peer().write(key.rkey(), key.iova(), new byte[1]));
    }
    assertThat(read(lease.grant(4, 5, READ).remote(), 0, 5))
        .asString(StandardCharsets.UTF_8)
        .isEqualTo("bytes");
    assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(Access.REMOTE_WRITE));
    assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(1, CONTENT.length, READ));
    assertThatIllegalStateException()
        .isThrownBy(grant::lkey)
        .withMessageContaining("for the peer alone");
    assertThat(lease.remote()).isEqualTo(keys.get(0));
    assertThat(lease.rkey()).isEqualTo(keys.get(1).rkey());

    lease.close();
    lease.close();
    keys.forEach(key -> assertRefused(() -> read(key, 0, 1)));
    assertThatIllegalStateException().isThrownBy(grant::rkey);
    assertEnded(lease);
    assertGivenBack(kind);
  }

  @EachKind
  void localUseMakesNoKeyAndWhatLiesBeneathLetsNoPeerIn(Kind kind) {
    try (Lease lease = sources.lease(kind)) {
      int lkey = lease.lkey();
      assertThat(sources.domain.stats().keys()).isZero();
      assertThat(sources.domain.stats().regions()).isEqualTo(1);
      assertRefused(() -> sources.rig.peer().read(lkey, lease.iova(), 1));
    }
  }

  @EachKind
  void addressesAreRandomAboveTheOffsetInAHugePage(Kind kind) {
    long offsets = Libc.hugePageSize() - 1;
    long varied = 0;
    try (Lease lease = sources.lease(kind)) {
      long first = lease.remote().iova();
      for (int round = 0; round < 40; round++) {
        try (Grant grant = lease.grant(READ)) {
          assertThat(grant.iova() & offsets).isEqualTo(lease.iova() & offsets);
          varied |= grant.iova() ^ first;
        }
      }
      assertRefused(() -> sources.rig.peer().read(lease.remote().rkey(), lease.iova(), 1));
      assertThat(sources.domain.dump() + lease.remote()).doesNotContain(Long.toHexString(first));
    }
    assertThat(Long.bitCount(varied)).isGreaterThanOrEqualTo(32);
  }

  @EachKind
  void itIsAPieceOfAGatheredKeyWhichClosesWithIt(Kind kind) {
    Lease lease = sources.closing(sources.lease(kind));
    List<Piece> pieces =
        List.of(Piece.of(lease, 0, 4), Piece.of(sources.pool.take(0)), Piece.of(lease, 17, 5));
    if (!sources.rig.hasKsm()) {
      assertFails(Reason.UNSUPPORTED, () -> sources.domain.gather(pieces, READ, 0));
      return;
    }
    KeyDomain other = sources.closing(KeyDomain.on(sources.rig.pd(), DEFAULTS));
    assertThatIllegalArgumentException().isThrownBy(() -> other.gather(pieces, READ, 0));
    RemoteKey gathered = sources.domain.gather(pieces, READ, 0).remote();
    assertThat(read(gathered, 0, 9)).asString(StandardCharsets.UTF_8).isEqualTo("the block");
    lease.close();
    assertRefused(() -> read(gathered, 0, 1));
  }

  @EachKind
  void closingRacesWithGrantsAndGatherAndLeavesNoKey(Kind kind) throws Exception {
    ExecutorService threads = Executors.newFixedThreadPool(3);
    sources.closing(threads::shutdown);
    for (int round = 0; round < (sources.rig.hasKsm() ? 60 : 3); round++) {
      Lease lease = sources.lease(kind);
      List<Piece> pieces = Collections.nCopies(8, Piece.of(lease, 1, 2));
      CountDownLatch busy = new CountDownLatch(round % 3);
      List<Future<?>> rivals =
          List.of(
              threads.submit(
                  () -> untilClosed(busy, () -> lease.grant(READ).close(), lease::remote)),
              threads.submit(
                  () ->
                      untilClosed(
                          busy,
                          lease::rkey,
                          () ->
                              (sources.rig.hasKsm()
                                      ? sources.domain.gather(pieces, READ, 0)
                                      : lease.grant(READ))
                                  .close())),
              threads.submit(() -> closeWhen(busy, lease)));
      closeWhen(busy, lease);
      for (Future<?> rival : rivals) {
        rival.get(WAIT.toSeconds(), TimeUnit.SECONDS);
      }
      assertGivenBack(kind);
    }
  }

  @EachKind
  void aConnectionKeepsItsBytesUntilTheRequestEnds(Kind kind) {
    try (OwnedMemory target = sources.domain.allocate(CONTENT.length, Access.REMOTE_WRITE);
        Connection near = Connection.open(sources.domain.protectionDomain());
        Connection far = Connection.open(sources.domain.protectionDomain())) {
      near.connect(far.address());
      far.connect(near.address());
      Lease lease = sources.lease(kind);
      RemoteKey key = lease.remote();
      near.write(1, lease, 0, target.remote());
      lease.close();
      assertEnded(lease);
      assertRefused(() -> read(key, 0, 1));
      assertThatIllegalStateException().isThrownBy(() -> near.write(2, lease, 0, target.remote()));
      assertThat(sources.regionsInUse()).isEqualTo(2);
      near.await(WAIT).get(0).check();
      assertThat(target.view()).isEqualTo(ByteBuffer.wrap(CONTENT));

      try (Lease dropped = sources.lease(kind)) {
        near.write(3, dropped, 0, target.remote());
      }
    }
    assertGivenBack(kind);
  }

  @EachKind
  void itEndsWithItsDomain(Kind kind) {
    Lease lease = sources.lease(kind);
    RemoteKey key = lease.remote();
    sources.domain.close();
    assertRefused(() -> read(key, 0, 1));
    assertEnded(lease);
    lease.close();
  }

  @EachKind
  void manyLeasesGiveTheirKeysAndCloseTogether(Kind kind) {
    List<Lease> leases = List.of(sources.lease(kind), sources.pool.take(0), sources.lease(kind, 3));
    List<RemoteKey> keys =
        Lease.remoteAll(List.of(leases.get(0), leases.get(1), leases.get(2), leases.get(0)));
    assertThat(keys)
        .startsWith(leases.stream().map(Lease::remote).toArray(RemoteKey[]::new))
        .endsWith(keys.get(0));
    assertThat(read(keys.get(2), 0, 3)).asString(StandardCharsets.UTF_8).isEqualTo("the");
    Lease.closeAll(leases);
    assertRefused(() -> read(keys.get(0), 0, 1));
    assertGivenBack(kind);
  }

  @EachKind
  void bytesUnderAKeyThatCannotBeRevokedAreNotGivenBack(Kind kind) throws Exception {
    SimulatedDevice device = SimulatedDevice.builder().devx(false).build();
    reopen(Rig.of(device), DEFAULTS);
    Lease lease = sources.lease(kind);
    RemoteKey key = lease.remote();
    device.onRelease((address, length) -> LibcAbi.EBUSY);
    assertThatThrownBy(lease::close).isInstanceOf(RdmaException.class);
    device.onRelease((address, length) -> 0);
    assertEnded(lease);
    assertThat(sources.regionsInUse()).isEqualTo(2);
    assertThat(read(key, 0, CONTENT.length)).isEqualTo(CONTENT);
    lease.close();
    assertRefused(() -> read(key, 0, 1));
    assertGivenBack(kind);
  }

  @EachKind
  void trustedPeersGetTheKeyBeneathAtNoCost(Kind kind) throws Exception {
    reopen(Rig.open(), DEFAULTS.withStrict("ksm.trust_peers", "yes"));
    try (Lease lease = sources.lease(kind)) {
      long registrations = sources.domain.stats().registrations();
      assertThat(lease.remote())
          .isEqualTo(RemoteKey.of(lease.iova(), lease.length(), lease.rkey(), READ));
      assertThat(read(lease.remote(), 0, CONTENT.length)).isEqualTo(CONTENT);
      assertThat(sources.domain.stats().keys()).isZero();
      assertThat(sources.domain.stats().registrations()).isEqualTo(registrations);
      RemoteKey granted = lease.grant(READ).remote();
      assertRefused(() -> read(granted, CONTENT.length, 1));
    }
  }

  final void reopen(Rig rig, Settings settings) throws Exception {
    sources.close();
    sources = new Sources(rig, settings, folder);
  }

  final byte[] read(RemoteKey key, long offset, int length) {
    return sources.rig.peer().read(key.rkey(), key.iova() + offset, length);
  }

  static void assertEnded(Lease lease) {
    assertThatIllegalStateException().isThrownBy(lease::lkey);
    assertThatIllegalStateException().isThrownBy(lease::rkey);
    assertThatIllegalStateException().isThrownBy(lease::remote);
    assertThatIllegalStateException().isThrownBy(() -> lease.grant(READ));
  }

  private void assertGivenBack(Kind kind) {
    assertThat(sources.domain.stats().keys()).isZero();
    assertThat(sources.regionsInUse()).isEqualTo(kind == Kind.OWNED ? 1 : 0);
  }

  // Whichever close returns, the keys are dead.
  private Lease closeWhen(CountDownLatch busy, Lease lease) throws InterruptedException {
    assertThat(busy.await(WAIT.toSeconds(), TimeUnit.SECONDS)).isTrue();
    lease.close();
    assertThat(sources.domain.stats().keys()).isZero();
    return lease;
  }

  private static void untilClosed(CountDownLatch busy, Runnable first, Runnable second) {
    assertThatIllegalStateException()
        .isThrownBy(
            () -> {
              while (true) {
                first.run();
                second.run();
                busy.countDown();
              }
            });
  }

  private static void assertRefused(Runnable access) {
    assertFails(Reason.ACCESS_REFUSED, access);
  }

  private static void assertFails(Reason reason, Runnable call) {
    assertThatThrownBy(call::run)
        .isInstanceOfSatisfying(RdmaException.class, e -> assertThat(e.reason()).isEqualTo(reason));
  }
}
