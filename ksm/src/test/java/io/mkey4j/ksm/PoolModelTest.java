package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;

/** Random operations against a map of the ranges that are owned. */
class PoolModelTest {
  @Property(seed = "9", tries = 25)
  void buffersNeverOverlapAndEveryByteComesBack(@ForAll long seed) {
    Random random = new Random(seed);
    SimulatedDevice device = SimulatedDevice.builder().faultPages(false).build();
    TreeMap<Long, PooledBuffer> owned = new TreeMap<>();
    List<PooledBuffer> everTaken = new ArrayList<>();
    try (KeyDomain domain =
            KeyDomain.on(
                device.protectionDomain(),
                Settings.defaults().with("ksm.prefault_threshold", "inf"));
        BufferPool pool = domain.pool(Access.REMOTE_READ)) {
      for (int step = 0; step < 600; step++) {
        int choice = random.nextInt(20);
        if (choice < 8 || everTaken.isEmpty()) {
          PooledBuffer buffer = pool.take(1 + random.nextInt(1 << random.nextInt(26)));
          Map.Entry<Long, PooledBuffer> below =
              owned.floorEntry(buffer.address() + buffer.length() - 1);
          assertThat(
                  below == null || below.getKey() + below.getValue().length() <= buffer.address())
              .isTrue();
          assertThat(buffer.address() % 64).isZero();
          owned.put(buffer.address(), buffer);
          everTaken.add(buffer);
        } else if (choice < 18) {
          // It may have been closed before.
          PooledBuffer buffer =
              everTaken.get(random.nextInt(Math.max(0, everTaken.size() - 30), everTaken.size()));
          buffer.close();
          owned.remove(buffer.iova(), buffer);
        } else if (choice == 18) {
          pool.trim();
        } else if (!owned.isEmpty()) {
          owned.firstEntry().getValue().grant(Access.REMOTE_READ);
        }
        assertThat(pool.stats().liveBytes())
            .isEqualTo(owned.values().stream().mapToLong(Lease::length).sum());
        assertThat(pool.stats().pinnedBytes()).isEqualTo(domain.stats().pinnedBytes());
      }
      owned
          .values()
          .forEach(buffer -> device.read(buffer.rkey(), buffer.iova() + buffer.length() - 1, 1));
      owned.values().forEach(Lease::close);
      pool.trim();
      assertThat(domain.stats().keys()).isZero();
      assertThat(pool.stats().pinnedBytes()).isZero();
    }
    assertThat(device.violations()).isEmpty();
  }
}
