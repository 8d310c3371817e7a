package io.mkey4j.testkit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Peer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class RigTest {
  @Test
  @Tag("contract")
  void thePeerMovesBytesAndRegionsAreCounted() {
    try (Rig rig = Rig.open();
        Mapping memory = Mapping.anonymous(4096)) {
      long address = memory.address();
      Peer peer = rig.peer();
      Mr mr = rig.pd().register(address, 16, address, 15);
      Mr plain = rig.pd().register(address, 16, address, 7);
      assertThat(rig.liveRegions()).isEqualTo(2);

      peer.write(mr.rkey(), address + 8, new byte[] {1, 2});
      assertThat(memory.get(8, 2)).containsExactly(1, 2);
      assertThat(peer.read(mr.rkey(), address + 9, 1)).containsExactly(2);
      assertThat(peer.fetchAdd(mr.rkey(), address, 5)).isZero();
      assertThat(peer.compareSwap(mr.rkey(), address, 4, 9)).isEqualTo(5);
      assertThat(peer.compareSwap(mr.rkey(), address, 5, 7)).isEqualTo(5);
      assertThat(memory.get(0, 1)).containsExactly(7);

      assertRefused(() -> peer.read(mr.rkey(), address + 16, 1));
      // Soft-RoCE fails a misaligned atomic too, but with another reason.
      assertThatThrownBy(() -> peer.fetchAdd(mr.rkey(), address + 4, 1))
          .isInstanceOf(RdmaException.class);
      assertRefused(() -> peer.fetchAdd(plain.rkey(), address, 1));
      mr.release();
      plain.release();
    }
  }

  @Test
  @Tag("contract")
  void aLeakFailsTheTestAndIsFreed() {
    try (Rig outer = Rig.open();
        Mapping memory = Mapping.anonymous(4096)) {
      Rig rig = Rig.open();
      rig.newPd().register(memory.address(), 8, memory.address(), 1);
      assertThatThrownBy(rig::close)
          .isInstanceOf(AssertionError.class)
          .hasMessageContaining("1 MRs");
      assertThat(outer.liveRegions()).isZero();
    }
  }

  @Test
  void aViolationFailsTheTest() {
    SimulatedDevice device = SimulatedDevice.builder().build();
    try (Mapping memory = Mapping.anonymous(4096)) {
      Rig rig = Rig.of(device);
      Mr mr = rig.pd().register(memory.address(), 8, memory.address(), 1);
      mr.release();
      mr.release();
      rig.pd().register(memory.address(), 8, memory.address(), 1);
      assertThatThrownBy(rig::close).hasMessageContaining("released twice");
      assertThat(device.liveRegions()).isZero();
    }
  }

  @Test
  @Tag("standin")
  void switchesLastUntilClose() {
    try (Rig rig = Rig.open();
        Mapping memory = Mapping.anonymous(4096)) {
      rig.set("NO_KSM", 1);
      assertThat(rig.hasKsm()).isFalse();
      assertThatIllegalArgumentException().isThrownBy(() -> rig.set("NO_SUCH", 1));
      rig.pd().register(memory.address(), 8, memory.address(), 1).release();
      assertThat(rig.regionsCreated()).isOne();
    }
    try (Rig rig = Rig.open()) {
      assertThat(rig.hasKsm()).isTrue();
    }
  }

  private static void assertRefused(Runnable access) {
    assertThatThrownBy(access::run)
        .isInstanceOfSatisfying(
            RdmaException.class,
            e -> assertThat(e.reason()).isEqualTo(RdmaException.Reason.ACCESS_REFUSED));
  }
}
