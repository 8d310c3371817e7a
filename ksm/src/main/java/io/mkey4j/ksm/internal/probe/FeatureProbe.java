package io.mkey4j.ksm.internal.probe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.Feature;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.Probe;
import io.mkey4j.ksm.internal.budget.ProcessBudget;
import io.mkey4j.ksm.internal.settings.Component;
import io.mkey4j.ksm.internal.settings.Components;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.FeatureResult;
import io.mkey4j.ksm.internal.watch.WatchProbe;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.os.HugePageMode;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.util.Text;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.StringJoiner;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The one implementation of {@link Features}. */
public final class FeatureProbe implements Features {
  public static final List<String> NAMES =
      List.of("verbs", "mlx5", "ksm", DisniFeature.NAME, "cuda", "hip", "ze");

  private final List<Feature> all;
  private final Probe rdma;
  private final Optional<Memlock> memlock = readMemlock();
  private final Optional<Budget> budget;
  private final Optional<String> hugePageMode = HugePageMode.read();

  private FeatureProbe(List<Feature> all, Probe rdma, long maxBytes) {
    this.budget = memlock.map(limit -> ProcessBudget.snapshot(limit, maxBytes));
    this.all = all;
    this.rdma = rdma;
  }

  public static List<String> builtIn() {
    return NAMES.stream()
        .filter(
            name ->
                switch (name) {
                  case "verbs", "mlx5", "ksm" -> true;
                  case DisniFeature.NAME -> DisniFeature.builtIn();
                  default -> owner(name).isPresent();
                })
        .toList();
  }

  public static Features take(SettingValues settings) {
    Devices.Report rdma = Devices.SYSTEM.probe(settings);
    return new FeatureProbe(
        NAMES.stream().map(name -> probe(name, rdma, settings)).toList(),
        rdma,
        settings.get(CoreSettings.MAX_BYTES));
  }

  @Override
  public List<Feature> all() {
    return all;
  }

  @Override
  public Feature get(String name) {
    int index = NAMES.indexOf(requireNonNull(name, "name"));
    if (index < 0) {
      throw new IllegalArgumentException(
          "there is no feature '"
              + Text.oneLine(name)
              + "': choose from "
              + String.join(", ", NAMES));
    }
    return all.get(index);
  }

  @Override
  public void require(String... names) {
    StringJoiner unmet = new StringJoiner("\n");
    for (Feature feature : Stream.of(names).distinct().map(this::get).toList()) {
      feature.reason().ifPresent(why -> unmet.add(feature.name() + " is not usable: " + why));
    }
    if (unmet.length() > 0) {
      throw unavailable(unmet.toString());
    }
  }

  @Override
  public Probe rdma() {
    return rdma;
  }

  @Override
  public OptionalLong memlockLimit() {
    return memlock.stream().mapToLong(Memlock::limit).findFirst();
  }

  @Override
  public Optional<Budget> budget() {
    return budget;
  }

  @Override
  public boolean memlockLifted() {
    return memlock.filter(Memlock::exempt).isPresent();
  }

  @Override
  public Optional<String> hugePageMode() {
    return hugePageMode;
  }

  @Override
  public Optional<String> watchObstacle() {
    return WatchProbe.obstacle();
  }

  private static Feature probe(String name, Devices.Report rdma, SettingValues settings) {
    Runnable anyDevice = () -> needDevice(rdma, device -> true, ProbedDevice::explain);
    return switch (name) {
      case "verbs" -> FeatureResult.trying(name, Ibv.LIBRARY::file, anyDevice);
      case "mlx5" ->
          FeatureResult.trying(
              name,
              Mlx5.library()::file,
              () -> needDevice(rdma, ProbedDevice::mlx5, d -> d.name() + " is not an mlx5 device"));
      case "ksm" ->
          FeatureResult.trying(
              name,
              Mlx5.library()::file,
              () ->
                  needDevice(
                      rdma, ProbedDevice::ksm, d -> d.name() + " has no KSM: " + d.whyNoKsm()));
      case DisniFeature.NAME -> DisniFeature.probe(anyDevice);
      default ->
          owner(name)
              .map(component -> component.probe(name, settings))
              .orElseGet(
                  () ->
                      new FeatureResult(
                          name,
                          false,
                          Optional.empty(),
                          Optional.of(
                              "mkey4j-gpu-bridge is not on the class path of the loader that has"
                                  + " mkey4j-ksm")));
    };
  }

  private static void needDevice(
      Devices.Report rdma, Predicate<ProbedDevice> fits, Function<ProbedDevice, String> whyNot) {
    if (rdma.eligible().isEmpty()) {
      throw unavailable(rdma.explain());
    }
    if (rdma.eligible().stream().noneMatch(fits)) {
      throw unavailable(rdma.eligible().stream().map(whyNot).collect(Collectors.joining("\n")));
    }
  }

  private static Optional<Component> owner(String feature) {
    return Components.all().stream()
        .filter(component -> component.features().contains(feature))
        .findFirst();
  }

  private static Optional<Memlock> readMemlock() {
    try {
      return Optional.of(Memlock.ofThisProcess());
    } catch (RuntimeException | LinkageError withoutJna) {
      return Optional.empty();
    }
  }

  private static RdmaException unavailable(String why) {
    return new RdmaException(RdmaException.Reason.UNAVAILABLE, why);
  }
}
