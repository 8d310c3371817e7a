package io.mkey4j.testkit;

import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.sim.internal.SimPd;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.List;
import java.util.stream.Stream;

/** The simulator. */
final class SimRig extends Rig {
  private final SimulatedDevice device;
  private final long regions;
  private final long keys;
  private final long created;
  private final long createdKeys;
  private final int violations;
  private final int warnings;

  SimRig(SimulatedDevice device) {
    super("sim");
    this.device = device;
    regions = device.liveRegions();
    keys = device.liveKeys();
    created = device.regionsCreated();
    createdKeys = device.keysCreated();
    violations = device.violations().size();
    warnings = device.warnings().size();
  }

  @Override
  public boolean hasKsm() {
    return ((SimPd) device.protectionDomain()).hasKsm();
  }

  @Override
  public void loseDevice() {
    device.lose();
  }

  @Override
  public void pauseTransfersAfter(long bytes) {
    device.pauseTransfersAfter(bytes);
  }

  @Override
  public long liveRegions() {
    return device.liveRegions() - regions;
  }

  @Override
  public long liveKeys() {
    return device.liveKeys() - keys;
  }

  @Override
  public long regionsCreated() {
    return device.regionsCreated() - created;
  }

  @Override
  public long keysCreated() {
    return device.keysCreated() - createdKeys;
  }

  @Override
  Pd openFirstPd() {
    return opened(device.protectionDomain());
  }

  @Override
  Pd openPd() {
    return opened(device.newProtectionDomain());
  }

  // As opening a real device does.
  private static Pd opened(ProtectionDomain simulated) {
    Pd pd = Pd.of(simulated);
    Mlx5.adoptOrdering(pd);
    return pd;
  }

  @Override
  List<String> complaints() {
    return Stream.concat(
            device.violations().stream().skip(violations).map(text -> "violation: " + text),
            device.warnings().stream().skip(warnings).map(text -> "warning: " + text))
        .toList();
  }

  @Override
  void closeContext(Pd busy) {
    ((SimPd) busy).closeContext();
  }
}
