package io.mkey4j.ksm;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Rig;

class DmabufOnSimulatorTest extends DmabufContract {
  @Override
  Rig withSmallRegions() {
    return Rig.of(SimulatedDevice.builder().maxMrSize(MIB).build());
  }
}
