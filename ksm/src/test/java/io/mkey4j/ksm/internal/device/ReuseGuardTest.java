package io.mkey4j.ksm.internal.device;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.OnRig;
import io.mkey4j.ksm.internal.lifecycle.Waits;
import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Heap;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Interleavings that threads reach only now and then. The test hands out the indexes. */
class ReuseGuardTest extends OnRig {
  private ReuseGuard guard;

  @BeforeEach
  void makeGuard() {
    Pd pd = Pd.of(simulate(SimulatedDevice.builder()).protectionDomain());
    guard = new ReuseGuard(pd, Devx.prove(pd));
  }

  @Test
  void manyKeysThatCloseAtOnceKeepLittleHeapAndTheOldestIsStillGuarded() {
    int count = 200_000;
    int[] values = IntStream.rangeClosed(1, count).map(index -> createOn(index).value()).toArray();
    long before = Heap.live();

    IntStream.of(values).forEach(value -> guard.destroy(new DevxKey(value, () -> {})));

    assertThat((Heap.live() - before) / count).as("bytes for each closed key").isLessThan(32);
    // Firmware may hand out any free index, and the tag is chosen before that is known.
    for (int i = 0; i < ReuseGuard.WINDOW; i++) {
      assertThat(createOn(i + 1).value()).isNotEqualTo(values[i]);
    }
  }

  @Test
  void anIndexThatIsTakenTheMomentARejectedKeyDiesStaysGuarded() {
    DevxKey first = createOn(1);
    guard.destroy(first);
    List<DevxKey> ofAnotherThread = new ArrayList<>();
    DevxKey rejected = new DevxKey(first.value(), () -> ofAnotherThread.add(createOn(1)));
    guard.create(tag -> ofAnotherThread.isEmpty() ? rejected : key(2, tag, () -> {}));
    guard.destroy(ofAnotherThread.get(0));

    assertThat(createOn(1).value()).isNotIn(first.value(), ofAnotherThread.get(0).value());
  }

  @Test
  void anIndexIsNotFreedUnderACreationThatChoseOneOfItsEarlierTags() {
    DevxKey first = createOn(1);
    guard.destroy(first);
    AtomicBoolean freed = new AtomicBoolean();
    DevxKey second = guard.create(tag -> key(1, tag, () -> freed.set(true)));
    for (int tag = 1; tag < 255; tag++) {
      guard.destroy(createOn(2));
    }
    Thread destroyer = new Thread(() -> guard.destroy(second));

    guard.create(
        tag -> {
          assertThat(tag).isEqualTo(first.value() & 0xff);
          destroyer.start();
          while (!EnumSet.of(Thread.State.WAITING, Thread.State.TERMINATED)
              .contains(destroyer.getState())) {
            Thread.onSpinWait();
          }
          assertThat(freed).isFalse();
          return key(2, tag, () -> {});
        });

    Waits.join(destroyer);
    assertThat(freed).isTrue();
  }

  private DevxKey createOn(int index) {
    return guard.create(tag -> key(index, tag, () -> {}));
  }

  private static DevxKey key(int index, int tag, DevxChannel.Handle handle) {
    return new DevxKey(index << 8 | tag, handle);
  }
}
