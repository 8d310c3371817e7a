package io.mkey4j.arrow;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import org.junit.jupiter.api.AfterEach;

/** An allocator on the simulator. A test fails if it leaves a buffer or a key, or misuses one. */
abstract class OnSimulator {
  final SimulatedDevice device = SimulatedDevice.builder().build();
  final KeyDomain domain =
      KeyDomain.on(device.protectionDomain(), Settings.defaults().with("pool.max_bytes", "256m"));
  final BufferPool pool = domain.pool(Access.REMOTE_READ_WRITE);
  final RegisteredRootAllocator allocator = new RegisteredRootAllocator(pool);

  @AfterEach
  final void nothingIsLeft() {
    try (domain;
        allocator) {
      assertThat(pool.stats().liveBuffers()).isZero();
    }
    assertThat(device.liveRegions() + device.liveKeys()).isZero();
    assertThat(device.violations()).isEmpty();
  }

  /** What a peer reads, which for a lease must be what a local work request reads. */
  final byte[] read(MemoryKey key) {
    byte[] bytes = device.read(key.rkey(), key.iova(), (int) key.length());
    if (key instanceof Lease) {
      assertThat(device.readLocal(key.lkey(), key.iova(), bytes.length)).isEqualTo(bytes);
    }
    return bytes;
  }
}
