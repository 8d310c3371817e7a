package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.ksm.Plan.Strategy;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Peer;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("contract")
@Tag("kernels")
class RegistrationContractTest extends OnRig {
  @Test
  void eachSizeTakesItsStrategyAndShowsItsBytes() {
    KeyDomain domain =
        domain(CHUNKED.with("ksm.prefault_threshold", "1m").with("ksm.threshold", "3m"));
    Mapping memory = random(4 * MIB);
    Map<Integer, Strategy> expected =
        Map.of(
            MIB - 1,
            Strategy.DIRECT,
            MIB,
            Strategy.PREFAULTED,
            3 * MIB,
            rig().hasKsm() ? Strategy.CHUNKED : Strategy.PREFAULTED);
    expected.forEach(
        (length, strategy) -> {
          try (Registration key = domain.register(memory.address() + 5, length, RW)) {
            assertThat(key.plan().strategy()).isEqualTo(strategy);
            assertThat(key.address()).isEqualTo(key.iova()).isEqualTo(memory.address() + 5);
            assertShowsExactly(key, memory, 5);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 7, 4095, MIB - 1})
  void unalignedChunksShowEveryByteAndNoOther(int offset) {
    KeyDomain domain = domain(CHUNKED);
    Mapping memory = random(6 * MIB);
    for (int length = 4 * MIB - 1; length <= 4 * MIB + 1; length++) {
      Access access = length == 4 * MIB ? RW : RW.plus(Access.REMOTE_ATOMIC);
      try (Registration key = domain.register(memory.address() + offset, length, access)) {
        assertThat(key.plan().chunks())
            .hasSize(rig().hasKsm() ? (offset + length - 1) / MIB + 1 : 1);
        assertShowsExactly(key, memory, offset);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(longs = {0, 0x1_0000, 0x5004_0000L, 0x8000_0000_0000_0000L, -0x21_0000})
  void aPeerNamesTheRangeByItsIova(long page) {
    Mapping memory = random(3 * MIB);
    long start = 3L * Libc.pageSize() + 0x13;
    Request request =
        Request.of(memory.address() + start, 2 * MIB, RW.plus(Access.REMOTE_ATOMIC))
            .iova(page + 0x13);
    for (Settings settings : List.of(PLAIN, CHUNKED)) {
      Registration key = domain(settings).register(request);
      assertThat(key.remote())
          .isEqualTo(RemoteKey.of(page + 0x13, 2 * MIB, key.rkey(), key.access()));
      assertShowsExactly(key, memory, start);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aKeyHasTheRightsAskedAndNoOthers(boolean chunked) {
    KeyDomain domain = domain(layout(chunked));
    Mapping memory = untouched(2 * MIB);
    Registration readable = domain.register(memory.address(), 2 * MIB, Access.REMOTE_READ);
    Registration writable = domain.register(memory.address(), 2 * MIB, Access.REMOTE_WRITE);
    Registration atomic = domain.register(memory.address(), 2 * MIB, Access.REMOTE_ATOMIC);
    Peer peer = rig().peer();

    write(writable, MIB - 1, (byte) 9, (byte) 1);
    assertThat(peer.fetchAdd(atomic.rkey(), atomic.iova() + MIB, 2)).isEqualTo(1);
    assertThat(peer.compareSwap(atomic.rkey(), atomic.iova() + MIB, 3, 7)).isEqualTo(3);
    assertThat(read(readable, MIB - 1, 2)).containsExactly(9, 7);

    assertRefused(() -> write(readable, 0, (byte) 1));
    assertRefused(() -> read(writable, 0, 1));
    assertRefused(() -> read(atomic, 0, 1));
    assertRefused(() -> peer.fetchAdd(writable.rkey(), writable.iova(), 1));
    Registration local = domain.register(memory.address(), 2 * MIB, Access.LOCAL_WRITE);
    assertThatIllegalStateException().isThrownBy(local::rkey).withMessageContaining("remote right");
    assertRefused(() -> peer.read(local.lkey(), local.iova(), 1));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void closingReleasesBeforeItReturns(boolean chunked) {
    Mapping memory = untouched(2 * MIB);
    KeyDomain domain = domain(layout(chunked));
    Registration key = domain.register(memory.address(), 1_029_392, RW);
    Registration twin = domain.register(memory.address(), 1_029_392, RW);
    RemoteKey stale = key.remote();
    assertThat(key).isNotEqualTo(twin);

    CompletableFuture.runAsync(key::close).join();
    key.close();

    assertThat(rig().liveRegions()).isEqualTo(1);
    assertRefused(() -> rig().peer().read(stale.rkey(), stale.iova(), 1));
    assertThatIllegalStateException().isThrownBy(key::lkey).withMessageContaining("closed");
    assertThat(read(twin, 0, 1)).containsExactly(0);
  }

  @Test
  void closingADomainClosesItsKeysAndSaysSo() {
    Mapping memory = untouched(2 * MIB);
    KeyDomain domain = domain(CHUNKED);
    Request request = Request.of(memory.address(), 2 * MIB, RW).reason("forgotten");
    Registration key = domain.register(request);
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN)) {
      domain.close();
      assertThat(log.lines()).singleElement().asString().contains("reason=forgotten");
    }
    assertThat(rig().liveRegions()).isZero();
    assertThatIllegalStateException().isThrownBy(key::rkey);
    assertThatIllegalStateException().isThrownBy(() -> domain.register(request));
    assertThatIllegalStateException().isThrownBy(() -> domain.registerAsync(request));
  }

  @Test
  void prefaultingChangesNoByte() {
    Mapping memory = untouched(16 * MIB);
    memory.put(5 * MIB, new byte[] {1, 2, 3});
    Registration key =
        domain(CHUNKED.with("ksm.threshold", "inf")).register(memory.address(), 16 * MIB, RW);
    assertThat(key.plan().explain()).contains("faulted in by up to 4 threads");
    assertThat(key.plan().time(Phase.FAULT)).isPositive();
    assertThat(read(key, 5 * MIB - 1, 5)).containsExactly(0, 1, 2, 3, 0);
  }

  @Test
  void residentMemoryIsNotPrefaulted() {
    Registration key = domain(CHUNKED).register(random(2 * MIB).address(), 2 * MIB, RW);
    assertThat(key.plan().explain()).contains("resident");
    assertThat(key.plan().time(Phase.FAULT)).isZero();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void unmappedMemoryIsNamed(boolean chunked) {
    Mapping memory = untouched(8 * MIB);
    KeyDomain domain = domain(layout(chunked));
    // A single page, so that no allocation of the JVM's fits the hole.
    memory.protect(5 * MIB, 4096, LibcAbi.PROT_NONE);
    assertThat(failure(Reason.BAD_ADDRESS, () -> domain.register(memory.address(), 8 * MIB, RW)))
        .hasMessageContaining(
            "0x%x is in a mapping that cannot be read", memory.address() + 5 * MIB);
    assertThat(failure(Reason.BAD_ADDRESS, () -> domain.register(0x10000, 2 * MIB, RW)))
        .hasMessageContaining("0x10000 is not mapped");
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void relaxedOrderingNeverSitsUnderAnAtomicKey() {
    Mapping memory = untouched(8 * MIB);
    Registration key =
        domain(CHUNKED)
            .register(
                Request.of(memory.address(), 8 * MIB, Access.REMOTE_ATOMIC).relaxedOrdering(true));
    assertThat(key.plan().explain())
        .contains(Mlx5.adoptOrdering(rig().pd()) ? "ordering is relaxed" : "ordering is strict")
        .doesNotContain("fell back");
    rig().peer().fetchAdd(key.rkey(), key.iova() + 7 * MIB, 5);
    assertThat(memory.get(7 * MIB, 1)).containsExactly(5);
  }

  @Test
  void aRelaxedKeyShowsItsBytes() {
    Mapping memory = random(2 * MIB);
    assertShowsExactly(
        domain(CHUNKED).register(Request.of(memory.address(), 2 * MIB, RW).relaxedOrdering(true)),
        memory,
        0);
  }

  @Test
  void aBufferStaysReachableExactlyAsLongAsItIsRegistered() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(MIB).put(1005, (byte) 42);
    WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
    Registration key = domain(PLAIN).register(buffer.slice(1000, 100).position(5).limit(55), RW);
    buffer = null;
    for (int round = 0; round < 3; round++) {
      System.gc();
      ByteBuffer.allocateDirect(MIB).put(1005, (byte) 1);
    }

    assertThat(watched.get()).isNotNull();
    assertThat(key.length()).isEqualTo(50);
    assertThat(read(key, 0, 1)).containsExactly(42);
    key.close();
    collectUntil(() -> watched.get() == null);
    assertThat(key.length()).as("the closed key is still reachable").isEqualTo(50);
  }
}
