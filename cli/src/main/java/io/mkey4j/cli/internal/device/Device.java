package io.mkey4j.cli.internal.device;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.io.PrintWriter;
import org.jspecify.annotations.Nullable;

/** An open device, real or simulated. */
public record Device(KeyDomain domain, DeviceKind kind, Runnable afterDomain)
    implements AutoCloseable {
  private static final String SIMULATOR = "sim";

  /**
   * Opens the named device, or else that of {@code verbs.device}, or else the first usable one, or
   * else the simulator, saying so.
   */
  public static Device open(@Nullable String name, Settings settings, PrintWriter err) {
    String chosen = chosen(name, settings);
    if (chosen.equals(SIMULATOR)) {
      return simulated(settings);
    }
    if (name != null || !chosen.isEmpty()) {
      return real(KeyDomain.open(chosen, settings));
    }
    try {
      return real(KeyDomain.open(settings));
    } catch (RdmaException e) {
      err.println("No usable RDMA device, so using the simulator.");
      String.valueOf(e.getMessage()).lines().forEach(line -> err.println("  " + line));
      return simulated(settings);
    }
  }

  /** As {@link #open}, but the simulator is used only when it is named. */
  public static Device openWithoutFallback(@Nullable String name, Settings settings) {
    String chosen = chosen(name, settings);
    if (chosen.equals(SIMULATOR)) {
      return simulated(settings);
    }
    return real(
        name == null && chosen.isEmpty()
            ? KeyDomain.open(settings)
            : KeyDomain.open(chosen, settings));
  }

  /** Empty if nothing names a device. */
  private static String chosen(@Nullable String name, Settings settings) {
    return name != null ? name : Values.parseName(settings.get("verbs.device"));
  }

  private static Device real(KeyDomain domain) {
    return new Device(domain, DeviceKind.of(Pd.of(domain.protectionDomain())), () -> {});
  }

  private static Device simulated(Settings settings) {
    SimulatedDevice simulator = SimulatedDevice.builder().name(SIMULATOR).build();
    KeyDomain domain = KeyDomain.on(simulator.protectionDomain(), settings);
    return new Device(domain, DeviceKind.SIMULATED, Pd.of(simulator.protectionDomain())::close);
  }

  public String name() {
    return domain.protectionDomain().deviceName();
  }

  /** The seam under the domain. */
  public Pd pd() {
    return Pd.of(domain.protectionDomain());
  }

  @Override
  public void close() {
    Teardown.all(domain::close, afterDomain);
  }
}
