package io.mkey4j.cli.internal.selftest;

import static java.util.Objects.requireNonNull;

import io.mkey4j.cli.internal.device.Device;
import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.Settings;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.qp.Port;
import io.mkey4j.verbs.internal.qp.QueuePath;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.io.PrintWriter;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * One run of the self-test on one device. Its steps are called in the order in which they stand.
 */
public final class Selftest {
  private final Device device;
  private final Pd pd;
  private final Settings settings;
  private final List<String> required;
  private final Duration timeout;
  private final Map<String, String> environment;
  private final List<Outcome> outcomes;

  private @Nullable Port port;

  /** Facts go into {@code environment} and results into {@code outcomes}, also if a step throws. */
  public Selftest(
      Device device,
      Settings settings,
      List<String> required,
      Duration timeout,
      Map<String, String> environment,
      List<Outcome> outcomes) {
    this.device = device;
    this.pd = device.pd();
    this.settings = settings;
    this.required = required;
    this.timeout = timeout;
    this.environment = environment;
    this.outcomes = outcomes;
  }

  /** Describes the device, and checks the features that are required of it. */
  public Features checkFeatures() {
    Features features = Features.probe(settings.with("verbs.device", device.name()));
    environment.put("device", device.kind().describe(device.name()));
    environment.put("device_kind", device.kind().name().toLowerCase(Locale.ROOT));
    environment.put("firmware", pd.attributes().firmware());
    environment.put(
        "part", "0x%x:0x%x".formatted(pd.attributes().vendorId(), pd.attributes().partId()));
    environment.put(
        "ordering", Mlx5.adoptOrdering(pd) ? InferredRule.RELAXED_ONLY : "strict or relaxed");
    // The version in the library's file name holds the release of rdma-core.
    environment.put(
        "rdma_core", features.get("verbs").library().map(Path::toString).orElse("not loaded"));
    for (String name : required) {
      outcomes.add(
          Outcome.of(
              "require." + name,
              true,
              () -> {
                features.require(name);
                return "usable";
              }));
    }
    return features;
  }

  /** Takes the first allowed port and GID that reaches itself, if the device has queue pairs. */
  public void findPort(@Nullable Integer portNumber, @Nullable Integer gidIndex) {
    if (device.kind() == DeviceKind.SIMULATED) {
      return;
    }
    pd.choosePath(
        new PathOptions(
            Objects.requireNonNullElse(portNumber, PathOptions.AUTO),
            Objects.requireNonNullElse(gidIndex, PathOptions.AUTO),
            null,
            PathOptions.AUTO,
            PathOptions.AUTO,
            PathOptions.AUTO,
            PathOptions.AUTO,
            PathOptions.AUTO));
    if (Port.usable((VerbsPd) pd, pd.path()).isEmpty()) {
      throw new Failure(
          pd.deviceName()
              + " has no active port with a GID"
              + (portNumber == null && gidIndex == null ? "" : " that fits --port and --gid-index")
              + ": see ibv_devinfo -v");
    }
    port = firstThatWorks(null);
  }

  /** Runs the checks of one process, which is its own peer. */
  public void runAlone(Features features) {
    Optional<Peer> opened =
        device.kind() == DeviceKind.SIMULATED
            ? QueuePeer.open(pd)
            : port == null
                ? Optional.empty()
                : QueuePeer.loopback((VerbsPd) pd, List.of(port), timeout);
    try (Peer peer = opened.orElse(null)) {
      KeyVerifier verifier = peer == null ? null : new KeyVerifier(peer, pd.attributes().atomics());
      outcomes.addAll(new LocalChecks(pd, settings, required, verifier).run(features));
    }
  }

  /** Runs the checks between two processes. */
  public void runWithPeer(InetSocketAddress address, boolean listening, PrintWriter err) {
    if (port == null) {
      throw new Failure(device.name() + " has no queue pairs, so it cannot reach another process");
    }
    try (Control control =
        listening ? Control.listen(address, timeout, err) : Control.connect(address, timeout)) {
      Port routed = requireNonNull(firstThatWorks(control.localAddress()));
      outcomes.addAll(
          new PairChecks(
                  (VerbsPd) pd,
                  QueuePath.on((VerbsPd) pd, routed, PathOptions.ANY),
                  settings,
                  timeout,
                  control)
              .run(listening, required));
    }
  }

  private @Nullable Port firstThatWorks(@Nullable InetAddress local) {
    RdmaException failure = null;
    for (Port port :
        Port.usable((VerbsPd) pd, pd.path().or(PathOptions.at(PathOptions.AUTO, local)))) {
      try (Peer peer = QueuePeer.loopback((VerbsPd) pd, List.of(port), timeout).orElse(null)) {
        if (peer == null) {
          return null;
        }
        environment.put(
            "port",
            "%s, GID index %s (%s), %s"
                .formatted(port.number(), port.gidIndex(), port.gid(), port.link()));
        return port;
      } catch (RdmaException e) {
        failure = e;
      }
    }
    throw requireNonNull(failure);
  }
}
