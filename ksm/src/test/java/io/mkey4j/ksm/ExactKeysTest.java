package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a peer's key costs, and how it falls back. */
class ExactKeysTest extends OnRig {
  private static final Access READ = Access.REMOTE_READ;

  @Test
  void onceWarmAKeyCostsTwoWorkRequestsAndNoCommand() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(Settings.defaults());
    BufferPool pool = closing(domain.pool(READ));
    send(pool, 3000);
    long commands = device.keysCreated() + device.regionsCreated();
    long requests = device.keyRequests();
    send(pool, 3000);
    assertThat(device.keyRequests() - requests).isEqualTo(6000);
    assertThat(device.keysCreated() + device.regionsCreated()).isEqualTo(commands);
    assertThat(domain.stats().fallbacks()).isEmpty();
  }

  @Test
  void manyKeysAreBoundOrRevokedWithOneDoorbell() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    BufferPool pool = closing(domain(Settings.defaults()).pool(READ));
    send(pool, 1);
    List<PooledBuffer> batch = Stream.generate(() -> pool.take(64)).limit(100).toList();
    long doorbells = device.keyRequestBatches();
    List<RemoteKey> keys = Lease.remoteAll(batch);
    assertThat(device.keyRequestBatches()).isEqualTo(doorbells + 1);
    keys.forEach(key -> device.read(key.rkey(), key.iova(), 64));
    Lease.closeAll(batch);
    assertThat(device.keyRequestBatches()).isEqualTo(doorbells + 2);
    keys.forEach(key -> assertRefused(() -> device.read(key.rkey(), key.iova(), 1)));

    PooledBuffer granted = pool.take(64);
    IntStream.range(0, 50).forEach(offset -> granted.grant(offset, 1, READ));
    doorbells = device.keyRequestBatches();
    granted.close();
    assertThat(device.keyRequestBatches()).isEqualTo(doorbells + 1);
  }

  @Test
  void aBindThatFailsInABatchIsCreatedInsteadAndCounted() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(Settings.defaults());
    BufferPool pool = closing(domain.pool(READ));
    send(pool, 1);
    List<PooledBuffer> batch = Stream.generate(() -> closing(pool.take(64))).limit(5).toList();
    device.failKeyRequest(3);
    Lease.remoteAll(batch).forEach(key -> device.read(key.rkey(), key.iova(), 64));
    assertThat(domain.stats().fallbacks()).isEqualTo(Map.of("created_key", 1L));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aLateRequestMissesEvenWhenItsRkeyIsLiveAgain(boolean devx) {
    SimulatedDevice device = simulate(SimulatedDevice.builder().devx(devx));
    BufferPool pool = closing(domain(Settings.defaults()).pool(READ));
    RemoteKey old;
    try (PooledBuffer first = pool.take(64)) {
      old = first.remote();
    }
    int liveAgain = 0;
    for (int request = 0; request < 3000; request++) {
      try (PooledBuffer next = pool.take(64)) {
        liveAgain += next.remote().rkey() == old.rkey() ? 1 : 0;
        assertRefused(() -> device.read(old.rkey(), old.iova(), 1));
      }
    }
    assertThat(liveAgain).isPositive();
  }

  @Test
  void aDeviceThatCannotChooseAnAddressFallsBackVisiblyAndStaysExact() {
    simulate(SimulatedDevice.builder().devx(false).chosenIova(false));
    KeyDomain domain = domain(Settings.defaults());
    Mapping memory = random(MIB);
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN);
        Lease lease = domain.cache().acquire(memory.address() + 5, 100, READ)) {
      Grant grant = lease.grant(READ);
      assertShowsExactly(grant, memory, 5);
      assertThat(List.of(grant.iova(), lease.remote().iova())).containsOnly(lease.iova());
      assertThat(grant.explain()).contains("own address", "EOPNOTSUPP");
      assertThat(domain.stats().fallbacks()).isEqualTo(Map.of("own_address", 2L, "own_region", 2L));
      assertThat(log.lines()).hasSize(2);
    }
  }

  @Test
  void theTraceShowsNoRandomAddress() {
    BufferPool pool = closing(domain(Settings.defaults()).pool(READ));
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.TRACE);
        PooledBuffer buffer = pool.take(64)) {
      String address = Long.toHexString(buffer.remote().iova());
      assertThat(log.lines())
          .anyMatch(line -> line.contains("reason=lease-key"))
          .noneMatch(line -> line.contains(address));
    }
  }

  private static void send(BufferPool pool, int count) {
    for (int send = 0; send < count; send++) {
      try (PooledBuffer buffer = pool.take(4096)) {
        assertThat(buffer.remote().length()).isEqualTo(4096);
      }
    }
  }
}
