package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;

/** An allocator on the simulator. Closing it fails if a key was left or misused. */
final class SimulatedPool implements AutoCloseable {
  final SimulatedDevice device = SimulatedDevice.builder().build();
  final KeyDomain domain;
  final BufferPool pool;
  final RegisteredByteBufAllocator allocator;

  SimulatedPool(String maxBytes) {
    domain =
        KeyDomain.on(
            device.protectionDomain(), Settings.defaults().with("pool.max_bytes", maxBytes));
    pool = domain.pool(Access.REMOTE_READ_WRITE);
    allocator = new RegisteredByteBufAllocator(pool);
  }

  /** What a peer reads, which for a lease must be what a local work request reads. */
  byte[] read(MemoryKey key) {
    byte[] bytes = device.read(key.rkey(), key.iova(), (int) key.length());
    if (key instanceof Lease) {
      assertThat(device.readLocal(key.lkey(), key.iova(), bytes.length)).isEqualTo(bytes);
    }
    return bytes;
  }

  long liveBuffers() {
    return pool.stats().liveBuffers();
  }

  @Override
  public void close() {
    domain.close();
    assertThat(device.liveRegions() + device.liveKeys()).isZero();
    assertThat(device.violations()).isEmpty();
  }
}
