package io.mkey4j.sim.internal;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Simulator;

/** What {@code verbs.device=sim} opens. As with a card, a process's domains share one device. */
public final class NamedSimulator implements Simulator {
  private static final SimulatedDevice DEVICE = SimulatedDevice.builder().name(NAME).build();

  /** Called by the service loader. */
  public NamedSimulator() {}

  @Override
  public Pd open() {
    return Pd.of(DEVICE.newProtectionDomain());
  }
}
