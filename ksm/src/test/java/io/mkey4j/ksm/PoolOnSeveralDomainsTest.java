package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("contract")
class PoolOnSeveralDomainsTest extends OnRig {
  @Test
  void anArenaIsRegisteredThereOnceAndEachKeyIsExact() {
    BufferPool pool = domain(PLAIN).pool(RW);
    Pd pd = rig().newPd();
    KeyDomain other = closing(KeyDomain.on(pd, PLAIN));
    Peer peer = rig().peer(pd);
    for (byte i = 1; i < 6; i++) {
      PooledBuffer buffer = pool.take(100L * i);
      buffer.view().put(99, i);
      Lease there = buffer.on(other);
      RemoteKey key = there.remote();
      assertThat(peer.read(key.rkey(), key.iova() + 99, 1)).containsExactly(i);
      assertRefused(() -> peer.read(key.rkey(), key.iova() + key.length(), 1));

      buffer.close();

      assertRefused(() -> peer.read(key.rkey(), key.iova(), 1));
      assertThatIllegalStateException().isThrownBy(there::lkey);
      assertThatIllegalStateException().isThrownBy(() -> buffer.on(other));
    }
    // Without KSM each key is a registration too.
    assertThat(other.stats().registrations())
        .isEqualTo(1 + other.stats().fallbacks().getOrDefault("own_region", 0L));
    assertThat(pool.take(0).on(other).remote().isEmpty()).isTrue();
    pool.trim();
    assertThat(other.stats().pinnedBytes()).isZero();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void closingEitherDomainLeavesTheRestWorking(boolean thePools) {
    KeyDomain own = domain(PLAIN);
    KeyDomain other = closing(KeyDomain.on(rig().newPd(), PLAIN));
    PooledBuffer buffer = own.pool(RW).take(8);
    Lease there = buffer.on(other);
    there.remote();

    (thePools ? own : other).close();

    assertThatIllegalStateException().isThrownBy(there::remote);
    assertThat(other.stats().pinnedBytes()).isZero();
    if (thePools) {
      other.allocate(8, RW).close();
    } else {
      assertThat(read(buffer, 0, 8)).containsOnly(0);
      assertThatIllegalStateException().isThrownBy(() -> buffer.on(other));
    }
    there.close();
    buffer.close();
  }

  @Test
  void bytesThatWereNotZeroedReachNoUntrustedPeer() {
    PooledBuffer buffer = domain(PLAIN.with("ksm.trust_peers", "yes")).pool(RW).take(8);
    KeyDomain wary = closing(KeyDomain.on(rig().newPd(), PLAIN));

    assertThatIllegalArgumentException()
        .isThrownBy(() -> buffer.on(wary))
        .withMessageContaining("ksm.trust_peers");
    buffer.close();
  }

  /** Two cards, which only the simulator can lose apart. */
  static class OnSimulatorTest extends OnRig {
    @ParameterizedTest
    @ValueSource(ints = {0, 1})
    void losingEitherCardLeavesTheOthersKeys(int lost) {
      List<SimulatedDevice> cards =
          List.of(simulate(SimulatedDevice.builder()), simulate(SimulatedDevice.builder()));
      List<KeyDomain> domains =
          cards.stream()
              .map(card -> closing(KeyDomain.on(card.protectionDomain(), PLAIN)))
              .toList();
      PooledBuffer buffer = domains.get(0).pool(RW).take(8);
      buffer.view().put((byte) 7);
      List<Lease> leases = List.of(buffer, buffer.on(domains.get(1)));
      List<RemoteKey> keys = Lease.remoteAll(leases);

      cards.get(lost).lose();

      assertThat(domains.get(lost).isLost()).isTrue();
      failure(Reason.DEVICE_LOST, () -> leases.get(lost).grant(RW));
      for (RemoteKey key : List.of(keys.get(1 - lost), buffer.on(domains.get(1 - lost)).remote())) {
        assertThat(cards.get(1 - lost).read(key.rkey(), key.iova(), 1)).containsExactly(7);
      }
      buffer.close();
      assertThat(domains.get(0).stats().pools().get(0).liveBuffers()).isZero();
    }

    @Test
    void threadsThatNeedAnArenaAtOnceShareItsRegistration() {
      BufferPool pool = domain(PLAIN).pool(RW);
      SimulatedDevice card = simulate(SimulatedDevice.builder());
      KeyDomain other = domain(PLAIN);
      CountDownLatch go = new CountDownLatch(1);
      card.onRegister(
          (address, length) -> {
            await(go);
            return 0;
          });
      List<PooledBuffer> buffers = Stream.generate(() -> closing(pool.take(8))).limit(4).toList();
      List<FutureTask<Lease>> leases =
          buffers.stream().map(buffer -> new FutureTask<>(() -> buffer.on(other))).toList();
      List<Thread> threads = leases.stream().map(Thread::new).toList();
      threads.forEach(Thread::start);
      awaitWaiting(threads, 3);
      go.countDown();

      assertThat(leases).allSatisfy(lease -> assertThat(lease.get().length()).isEqualTo(8));
      assertThat(other.stats().registrations()).isOne();
    }
  }
}
