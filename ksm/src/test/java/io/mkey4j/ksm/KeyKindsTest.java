package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class KeyKindsTest extends OnRig {
  @Test
  void eachKindIsLoggedWithItsReasonAndClosesWithItsRegistration() {
    KeyDomain domain = domain(CHUNKED.with("ksm.grants", "created"));
    Registration pool = domain.allocate(2 * MIB, RW.plus(Access.REMOTE_ATOMIC));
    domain.supports(KeyKind.EXPORTED);
    try (LogCapture log = LogCapture.of("io.mkey4j.keys", org.slf4j.event.Level.TRACE)) {
      List<Grant> keys =
          List.of(
              pool.grant(0, 8, RW),
              pool.rebased(0, 8, RW, 0),
              pool.atomicKey(),
              domain.gather(List.of(Piece.of(pool)), RW, 0),
              pool.symmetricKey(0, RW, 0),
              pool.export(RW));
      assertThat(log.lines())
          .filteredOn(line -> line.startsWith("device="))
          .extracting(line -> line.split("[ =]", -1)[3])
          .containsExactly(
              "grant",
              "rebased-key",
              "atomic-key",
              "gathered-key",
              "symmetric-key",
              "exported-key");
      pool.close();
      keys.forEach(key -> assertThatIllegalStateException().isThrownBy(key::lkey));
    }
    assertThatIllegalStateException().isThrownBy(() -> pool.grant(0, 8, RW));
    assertThat(rig().liveKeys()).isZero();
  }

  @Test
  void aKeyHasNoMoreThanItsRegistration() {
    KeyDomain domain = domain(PLAIN);
    Registration pool = domain.allocate(MIB, Access.REMOTE_READ);
    List<Runnable> greedy =
        List.of(
            () -> pool.grant(0, 8, RW),
            () -> pool.grant(0, 8, Access.LOCAL_WRITE),
            pool::atomicKey,
            () -> pool.export(RW),
            () -> pool.symmetricKey(0, RW, 0),
            () -> domain.gather(List.of(Piece.of(pool)), RW, 0));
    greedy.forEach(
        call ->
            assertThatIllegalArgumentException()
                .isThrownBy(call::run)
                .withMessageContaining("more than the registration's rights"));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> pool.grant(1, MIB, Access.REMOTE_READ))
        .withMessageContaining("outside");
    assertThatIllegalArgumentException().isThrownBy(() -> domain.gather(List.of(), RW, 0));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> domain(PLAIN).gather(List.of(Piece.of(pool)), Access.REMOTE_READ, 0))
        .withMessageContaining("does not belong");
  }

  @Test
  void aGrantBeyondTwoGibibytesIsSplitIntoEntries() {
    simulate(SimulatedDevice.builder().faultPages(false));
    Mapping memory = untouched(5 * GIB);
    memory.put(5 * GIB - 2, new byte[] {9});
    Registration pool =
        domain(PLAIN.with("ksm.threshold", "inf").with("ksm.prefault_threshold", "inf"))
            .register(memory.address(), 5 * GIB, RW);
    for (Grant key : List.of(pool.grant(1, 5 * GIB - 2, RW), pool.rebased(0, 5 * GIB - 1, RW, 0))) {
      assertThat(read(key, key.length() - 1, 1)).containsExactly(9);
      assertRefused(() -> read(key, key.length(), 1));
    }
  }

  @Test
  void nestingStopsAtTheDevicesDepthAndLeavesNothing() {
    simulate(SimulatedDevice.builder().maxListEntries(2));
    KeyDomain domain = domain(PLAIN);
    Piece piece = Piece.of(domain.allocate(8, RW));
    assertThat(
            failure(Reason.TOO_LARGE, () -> domain.gather(Collections.nCopies(17, piece), RW, 0)))
        .hasMessageContaining("nests 4 deep");
    assertThat(rig().liveKeys()).isZero();
    assertThat(read(domain.gather(Collections.nCopies(16, piece), RW, 0), 0, 128)).hasSize(128);
  }

  @Test
  void aMissingCapabilityIsNamed() {
    simulate(
        SimulatedDevice.builder()
            .symmetricKeys(false)
            .exportedKeys(false)
            .atomics(false)
            .onDemandPaging(false));
    KeyDomain domain = domain(PLAIN);
    Registration pool = domain.allocate(MIB, RW);
    assertThat(KeyKind.values())
        .filteredOn(domain::supports)
        .containsExactly(KeyKind.GRANT, KeyKind.REBASED, KeyKind.GATHERED, KeyKind.FLUSH);
    assertThat(failure(Reason.UNSUPPORTED, () -> pool.symmetricKey(0, RW, 0)))
        .hasMessageContaining("mkey_by_name_reserve");
    assertThat(failure(Reason.UNSUPPORTED, () -> pool.export(RW)))
        .hasMessageContaining("cross_vhca");
    assertThat(failure(Reason.UNSUPPORTED, pool::atomicKey)).hasMessageContaining("atomic_cap");
  }

  @Test
  void onDemandMemoryIsNotPinnedAndIsPrefetchedWhenAsked() {
    SimulatedDevice device = simulate(SimulatedDevice.builder().memlock(MIB));
    Mapping memory = untouched(8 * MIB);
    Registration pool =
        domain(CHUNKED).register(Request.of(memory.address(), 8 * MIB, RW).onDemand(true));
    assertThat(pool.plan().explain()).startsWith("direct").contains("on demand");

    pool.prefetch(MIB, 4096);

    assertThat(Libc.isResident(memory.address() + MIB)).isTrue();
    assertThat(Libc.isResident(memory.address() + MIB + 4096)).isFalse();
    assertShowsExactly(pool.grant(5, 2 * MIB, RW), memory, 5);
    assertThat(device.pinnedBytes()).isZero();
  }

  @Test
  void aFailureOnTheSecondCardUndoesTheFirstAndNamesIt() {
    SimulatedDevice second = SimulatedDevice.builder().name("second").build();
    List<KeyDomain> domains =
        List.of(domain(CHUNKED), closing(KeyDomain.on(second.protectionDomain(), CHUNKED)));
    second.failRegistration(3, LibcAbi.EIO);
    Request request = Request.of(untouched(8 * MIB).address(), 8 * MIB, RW);

    assertThatThrownBy(() -> KeyDomain.registerOnAll(domains, request))
        .hasMessageContainingAll("on second", "EIO");

    assertThat(rig().liveRegions() + second.liveRegions()).isZero();
  }

  @Test
  void severalCardsFaultPagesInOnce() {
    List<KeyDomain> domains =
        List.of(domain(CHUNKED), closing(KeyDomain.on(rig().newPd(), CHUNKED)));
    AtomicLong faulted = new AtomicLong();
    Request request =
        Request.of(untouched(8 * MIB).address(), 8 * MIB, RW)
            .progress(
                (phase, done, total) ->
                    faulted.addAndGet(phase == Phase.FAULT && done == total ? done : 0));
    assertThat(KeyDomain.registerOnAll(domains, request).list())
        .hasSize(2)
        .allMatch(each -> each.plan().time(Phase.FAULT).isZero());
    assertThat(faulted).hasValue(8 * MIB);
  }

  @Test
  void segmentsCoverWhatOneKeyCannot() {
    simulate(SimulatedDevice.builder().ksm(false).maxMrSize(MIB + 5));
    KeyKindsContractTest.assertSegments(this, domain(PLAIN), random(4 * MIB));
  }
}
