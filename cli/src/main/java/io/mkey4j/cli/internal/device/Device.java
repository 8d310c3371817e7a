package io.mkey4j.cli.internal.device;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Simulator;
import java.io.PrintWriter;
import org.jspecify.annotations.Nullable;

/** An open device, real or simulated. */
public record Device(KeyDomain domain) implements AutoCloseable {

  /**
   * Opens the named device, or else that of {@code verbs.device}, or else the first usable one, or
   * else the simulator, saying so.
   */
  public static Device open(@Nullable String name, Settings settings, PrintWriter err) {
    try {
      return openWithoutFallback(name, settings);
    } catch (RdmaException e) {
      if (name != null || !Values.parseName(settings.get("verbs.device")).isEmpty()) {
        throw e;
      }
      err.println("No usable RDMA device, so using the simulator.");
      String.valueOf(e.getMessage()).lines().forEach(line -> err.println("  " + line));
      return openWithoutFallback(Simulator.NAME, settings);
    }
  }

  /** As {@link #open}, but the simulator is used only when it is named. */
  public static Device openWithoutFallback(@Nullable String name, Settings settings) {
    return new Device(name == null ? KeyDomain.open(settings) : KeyDomain.open(name, settings));
  }

  public DeviceKind kind() {
    return DeviceKind.of(pd());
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
    domain.close();
  }
}
