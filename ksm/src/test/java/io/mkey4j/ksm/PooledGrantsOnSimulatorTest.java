package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class PooledGrantsOnSimulatorTest extends PooledGrantsTest {
  private final SimulatedDevice device = simulate(SimulatedDevice.builder());

  @Override
  void failNextRequest() {
    device.failKeyRequest(1);
  }

  @Override
  void failManyRequests() {
    device.failKeyRequest(1);
    device.failKeyRequest(2);
    device.failKeyRequest(3);
  }

  @Test
  void aGrantCostsTwoWorkRequests() {
    Registration pool = domain(PLAIN.withStrict("ksm.grants", "auto")).allocate(4096, RW);
    pool.grant(0, 8, RW).close();
    long before = device.keyRequests();

    pool.grant(0, 8, RW).close();

    assertThat(device.keyRequests() - before).isEqualTo(2);
  }

  @Test
  void idleKeysGiveWayWhenTheDeviceRunsOut() {
    simulate(SimulatedDevice.builder().maxKeys(8));
    KeyDomain domain = domain(PLAIN.withStrict("ksm.grants", "pooled"));
    Registration pool = domain.allocate(4096, RW);
    Stream.generate(() -> pool.grant(0, 8, RW)).limit(7).toList().forEach(Grant::close);

    assertThat(read(domain.allocate(4096, RW), 0, 1)).containsExactly(0);
  }

  @Test
  void beyondTwoGibibytesAKeyIsCreated() {
    simulate(SimulatedDevice.builder().faultPages(false));
    Registration pool =
        domain(PLAIN.withStrict("ksm.grants", "pooled").with("ksm.prefault_threshold", "1t"))
            .register(untouched(3 * GIB).address(), 3 * GIB, RW);

    assertThat(pool.grant(1, 2 * GIB, RW).explain()).contains("bound by a work request");
    assertThat(pool.grant(1, 2 * GIB + 1, RW).explain()).contains("at most 2 GiB");
  }

  @Test
  void relaxedOnlyFirmwareTakesPooledKeys() {
    simulate(SimulatedDevice.builder().relaxedOnly(true));
    Registration pool = domain(PLAIN.withStrict("ksm.grants", "pooled")).allocate(4096, RW);

    assertThat(pool.plan().explain()).contains("this firmware has no other");
    assertThat(pool.grant(0, 8, RW).explain()).contains("bound by a work request");
  }
}
