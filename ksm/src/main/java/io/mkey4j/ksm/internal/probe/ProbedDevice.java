package io.mkey4j.ksm.internal.probe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Probe;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.devx.Provider;
import io.mkey4j.verbs.internal.qp.PortSurvey;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import java.net.InetAddress;
import java.util.Collections;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * What opening one device showed.
 *
 * @param whyNoKsm empty if the trial key worked
 * @param missing the kinds of key that it lacks, with the reasons
 */
record ProbedDevice(
    String name,
    boolean usable,
    String explain,
    String firmware,
    boolean mlx5,
    String whyNoKsm,
    Map<KeyKind, String> missing,
    Map<String, Long> limits,
    List<Probe.Port> ports,
    OptionalInt numaNode)
    implements Probe.Device {
  record ProbedPort(
      int number, boolean active, List<InetAddress> addresses, Optional<String> connectObstacle)
      implements Probe.Port {}

  static ProbedDevice of(String name, Domain domain) {
    Hca hca = domain.hca();
    Map<KeyKind, String> missing = new EnumMap<>(KeyKind.class);
    for (KeyKind kind : KeyKind.values()) {
      domain.missingCapability(kind).ifPresent(why -> missing.put(kind, why));
    }
    Pd pd = hca.pd();
    List<Integer> active = pd.activePorts();
    List<Probe.Port> ports =
        IntStream.rangeClosed(1, pd.attributes().ports())
            .<Probe.Port>mapToObj(
                port ->
                    new ProbedPort(
                        port,
                        active.contains(port),
                        PortSurvey.addresses(pd, port),
                        PortSurvey.connectObstacle(pd, port)))
            .toList();
    String noConnection =
        ports.stream().anyMatch(port -> port.connectObstacle().isEmpty())
            ? ""
            : ports.stream()
                .filter(Probe.Port::active)
                .findFirst()
                .flatMap(Probe.Port::connectObstacle)
                .map(why -> "; it makes keys, but cannot connect: " + why)
                .orElse("");
    return new ProbedDevice(
        name,
        true,
        (active.isEmpty()
                    ? "%s opens, %s, but the link of every port is down: see rdma link; memlock"
                        + " limit %s"
                    : "%s is usable, %s; memlock limit %s")
                .formatted(
                    DeviceKind.of(pd) == DeviceKind.SIMULATED ? name + " (simulated)" : name,
                    hca.ksm() != null ? "with KSM" : "without KSM (" + hca.whyNoKsm() + ")",
                    pd.memlock())
            + noConnection,
        hca.pd().attributes().firmware(),
        Provider.drives(hca.pd()),
        hca.whyNoKsm(),
        Map.copyOf(missing),
        limitsOf(hca),
        ports,
        pd.numaNode() < 0 ? OptionalInt.empty() : OptionalInt.of(pd.numaNode()));
  }

  static ProbedDevice unusable(String name, String why) {
    Map<KeyKind, String> missing =
        Stream.of(KeyKind.values()).collect(Collectors.toUnmodifiableMap(k -> k, k -> why));
    return new ProbedDevice(
        name, false, why, "", false, why, missing, Map.of(), List.of(), OptionalInt.empty());
  }

  @Override
  public List<Integer> activePorts() {
    return ports.stream().filter(Probe.Port::active).map(Probe.Port::number).toList();
  }

  /** The port may be {@link PathOptions#AUTO}. */
  boolean connectsOn(int number) {
    return ports.stream()
        .anyMatch(
            port ->
                PathOptions.or(number, port.number()) == port.number()
                    && port.connectObstacle().isEmpty());
  }

  @Override
  public boolean ksm() {
    return whyNoKsm.isEmpty();
  }

  @Override
  public boolean supports(KeyKind kind) {
    return missingCapability(kind).isEmpty();
  }

  @Override
  public Optional<String> missingCapability(KeyKind kind) {
    return Optional.ofNullable(missing.get(requireNonNull(kind, "kind")));
  }

  private static Map<String, Long> limitsOf(Hca hca) {
    Map<String, Long> limits = new LinkedHashMap<>();
    limits.put("max_mr_size", hca.pd().attributes().maxMrSize());
    limits.put("max_mr", (long) hca.pd().attributes().maxMr());
    Capabilities ksm = hca.ksm();
    if (ksm != null) {
      limits.put("ksm_max_entries", (long) ksm.maxEntries());
      limits.put("ksm_max_depth", (long) ksm.maxIndirection());
      limits.put("ksm_min_entry_size", ksm.minEntitySize());
      limits.put("symmetric_slots", (long) ksm.symmetricSlots());
    }
    return Collections.unmodifiableMap(limits);
  }
}
