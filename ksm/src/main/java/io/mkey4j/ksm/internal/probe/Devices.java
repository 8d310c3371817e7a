package io.mkey4j.ksm.internal.probe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Probe;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.DeviceName;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ibv.VerbsDevices;
import io.mkey4j.verbs.internal.ibv.VerbsDevices.Listed;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.PortSurvey;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Simulator;
import io.mkey4j.verbs.internal.util.Cgroup;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.ServiceLoader;
import java.util.StringJoiner;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Finds devices and opens them, and explains whatever stands in the way. */
public final class Devices {
  public static final Devices SYSTEM =
      new Devices(() -> VerbsDevices.list(), (name, devx) -> Mlx5.open(name, devx));

  private static final Devices SIMULATED =
      new Devices(
          () -> {
            simulator();
            return List.of(new Listed(Simulator.NAME, Path.of("")));
          },
          (name, devx) -> simulator().open());

  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final String NONE =
      "libibverbs lists no device. Check that the card's driver is loaded (rdma link), that its"
          + " provider is installed (Debian and Ubuntu: ibverbs-providers), and in a container that"
          + " /dev/infiniband is passed in";

  /** {@code eligible} are the usable devices that {@code verbs.device} allows. */
  record Report(
      String explain,
      List<Probe.Device> devices,
      List<ProbedDevice> eligible,
      boolean usable,
      boolean connects)
      implements Probe {
    static Report failed(Throwable e) {
      return new Report(
          e instanceof LinkageError ? e.toString() : String.valueOf(e.getMessage()),
          List.of(),
          List.of(),
          false,
          false);
    }
  }

  private final Supplier<List<Listed>> lister;
  private final BiFunction<String, Boolean, Pd> opener;

  /** {@code opener} takes a name, and whether to ask for DevX. */
  Devices(Supplier<List<Listed>> lister, BiFunction<String, Boolean, Pd> opener) {
    this.lister = lister;
    this.opener = opener;
  }

  /** Probes under the process's settings. */
  public Probe probe() {
    try {
      return probe(SettingValues.of(Settings.load()));
    } catch (RuntimeException badSetting) {
      return Report.failed(badSetting);
    }
  }

  Report probe(SettingValues settings) {
    try {
      String chosen = settings.get(CoreSettings.DEVICE);
      if (!among(chosen).equals(this)) {
        return among(chosen).probe(settings);
      }
      List<Listed> listed = lister.get();
      List<ProbedDevice> found = listed.stream().map(each -> examine(each, settings)).toList();
      DeviceName name = resolve(chosen, listed, settings);
      List<ProbedDevice> allowed =
          found.stream()
              .filter(each -> chosen.isEmpty() || each.name().equals(name.device()))
              .toList();
      String text = allowed.stream().map(ProbedDevice::explain).collect(Collectors.joining("\n"));
      boolean up = allowed.stream().anyMatch(each -> name.isUpAmong(each.activePorts()));
      if (allowed.isEmpty()) {
        text = chosen.isEmpty() ? NONE : noSuchDevice(chosen, listed, settings);
      } else if (!up && name.port() != PathOptions.AUTO) {
        text += "\nport %s of %s is down, or does not exist".formatted(name.port(), name.device());
      }
      return new Report(
          text,
          List.copyOf(found),
          allowed.stream().filter(ProbedDevice::usable).toList(),
          up,
          allowed.stream().anyMatch(each -> each.connectsOn(name.port())));
    } catch (RuntimeException | LinkageError e) {
      return Report.failed(e);
    }
  }

  public KeyDomain openFirst(Settings settings) {
    String chosen = SettingValues.of(settings).get(CoreSettings.DEVICE);
    if (!chosen.isEmpty()) {
      return open(chosen, settings);
    }
    StringJoiner obstacles = new StringJoiner("\n").setEmptyValue(NONE);
    SettingValues values = SettingValues.of(settings);
    List<Listed> listed = lister.get();
    List<Listed> ranked = listed.size() == 1 ? listed : ranked(listed, values);
    for (Listed device : ranked) {
      try {
        return open(device, new DeviceName(device.name(), PathOptions.AUTO, null), values);
      } catch (RdmaException e) {
        obstacles.add(e.getMessage());
      }
    }
    throw new RdmaException(Reason.UNAVAILABLE, "no RDMA device is usable: " + obstacles);
  }

  /**
   * Those that connect, then those whose link is up, then the rest. Once one connects, the others
   * are not tried.
   */
  private List<Listed> ranked(List<Listed> listed, SettingValues settings) {
    List<Listed> up = new ArrayList<>();
    for (Listed device : listed) {
      if (ask(
          device,
          settings,
          pd -> PortSurvey.connectObstacle(pd, PathOptions.AUTO).isEmpty(),
          false)) {
        up.add(0, device);
        break;
      }
      if (ask(device, settings, pd -> !pd.activePorts().isEmpty(), false)) {
        up.add(device);
      }
    }
    return Stream.concat(up.stream(), listed.stream()).distinct().toList();
  }

  /** Opens a device for one question. */
  private <T> T ask(Listed device, SettingValues settings, Function<Pd, T> question, T otherwise) {
    try {
      Pd pd = openPd(device, settings);
      try {
        pd.choosePath(CoreSettings.path(settings));
        return question.apply(pd);
      } finally {
        pd.close();
      }
    } catch (RdmaException unusable) {
      return otherwise;
    }
  }

  public KeyDomain open(String name, Settings settings) {
    requireNonNull(name, "device");
    if (!among(name).equals(this)) {
      KeyDomain domain = among(name).open(name, settings);
      LOG.warn(
          "the device sim is simulated: it is no card, and reaches only this user's processes on"
              + " this host");
      return domain;
    }
    List<Listed> devices;
    try {
      devices = lister.get();
    } catch (RdmaException e) {
      throw Errno.explained(
          e, e.reason(), "cannot open device '" + Text.oneLine(name) + "': " + e.getMessage());
    }
    SettingValues values = SettingValues.of(settings);
    DeviceName named = resolve(name, devices, values);
    for (Listed device : devices) {
      if (device.name().equals(named.device())) {
        return open(device, named, values);
      }
    }
    throw new RdmaException(Reason.NO_SUCH_DEVICE, noSuchDevice(name, devices, values));
  }

  /** The simulator is never listed, so only its name leads to it. */
  private Devices among(String name) {
    return DeviceName.parse(name).device().equals(Simulator.NAME) ? SIMULATED : this;
  }

  private static Simulator simulator() {
    return ServiceLoader.load(Simulator.class, Simulator.class.getClassLoader())
        .findFirst()
        .orElseThrow(
            () ->
                new RdmaException(
                    Reason.NO_SUCH_DEVICE,
                    "the device sim is the simulator, but mkey4j-sim is not on the class path of"
                        + " the loader that has mkey4j-verbs"));
  }

  private String noSuchDevice(String name, List<Listed> devices, SettingValues settings) {
    boolean byAddress = DeviceName.asAddress(name).isPresent();
    List<String> choices =
        devices.stream()
            .map(
                device ->
                    byAddress
                        ? device.name()
                            + " "
                            + addressesOf(device, settings).keySet().stream()
                                .map(InetAddress::getHostAddress)
                                .toList()
                        : device.name())
            .toList();
    return "there is no device %s'%s': %s"
        .formatted(
            byAddress ? "with the address " : "",
            Text.oneLine(name),
            devices.isEmpty() ? NONE : "choose from " + choices);
  }

  private DeviceName resolve(String text, List<Listed> devices, SettingValues settings) {
    Optional<InetAddress> address = DeviceName.asAddress(text);
    if (address.isEmpty() && devices.stream().noneMatch(each -> each.name().equals(text))) {
      return DeviceName.parse(text);
    }
    for (Listed device : address.isPresent() ? devices : List.<Listed>of()) {
      Integer port = addressesOf(device, settings).get(address.orElseThrow());
      if (port != null) {
        return new DeviceName(device.name(), port, address.orElseThrow());
      }
    }
    return new DeviceName(text, PathOptions.AUTO, null);
  }

  /** Each with its port. */
  private Map<InetAddress, Integer> addressesOf(Listed device, SettingValues settings) {
    return ask(
        device,
        settings,
        pd -> {
          Map<InetAddress, Integer> ports = new LinkedHashMap<>();
          for (int port = 1; port <= pd.attributes().ports(); port++) {
            for (InetAddress address : PortSurvey.addresses(pd, port)) {
              ports.putIfAbsent(address, port);
            }
          }
          return ports;
        },
        Map.of());
  }

  private Domain open(Listed device, DeviceName name, SettingValues settings) {
    Pd pd = openPd(device, settings);
    try {
      if (name.port() > pd.attributes().ports()) {
        throw new RdmaException(
            Reason.NO_SUCH_DEVICE,
            "%s has no port %s: it has %s"
                .formatted(device.name(), name.port(), pd.attributes().ports()));
      }
      if (!name.isUpAmong(pd.activePorts())) {
        LOG.warn(
            "the link of {} is down: keys can be made, but no peer can reach them yet",
            device.name());
      }
      pd.choosePath(PathOptions.at(name.port(), name.address()));
    } catch (Throwable e) {
      Teardown.undo(e, pd::close);
      throw e;
    }
    return Domain.owning(pd, settings);
  }

  private Pd openPd(Listed device, SettingValues settings) {
    try {
      return opener.apply(device.name(), settings.get(CoreSettings.DEVX) != Ternary.NO);
    } catch (RdmaException e) {
      throw explain(device, e);
    }
  }

  private ProbedDevice examine(Listed device, SettingValues settings) {
    try {
      Pd pd = openPd(device, settings);
      // A probe's result has the causes, and whoever opens the device afterwards logs them.
      LogOnce.about(pd).mute();
      try (Domain domain = Domain.owning(pd, settings)) {
        return ProbedDevice.of(device.name(), domain);
      }
    } catch (RuntimeException e) {
      return ProbedDevice.unusable(device.name(), String.valueOf(e.getMessage()));
    }
  }

  // libibverbs may overwrite EACCES with ENOENT, so look at the node and not only at errno.
  private static RdmaException explain(Listed device, RdmaException failure) {
    if (failure.errno() == LibcAbi.EAGAIN || failure.errno() == LibcAbi.EMFILE) {
      Optional<String> limit =
          failure.errno() == LibcAbi.EMFILE
              ? Optional.of("the process has no descriptor left (ulimit -n)")
              : Cgroup.rdmaLimit(device.name(), "hca_handle")
                  .or(() -> Cgroup.rdmaLimit(device.name(), "hca_object"))
                  .map(each -> "the rdma cgroup has the limit " + each);
      if (limit.isPresent()) {
        return Errno.explained(
            failure,
            Reason.LIMIT,
            "%s cannot be opened: %s; %s"
                .formatted(device.name(), failure.getMessage(), limit.get()));
      }
    }
    Path node = device.node();
    Reason reason =
        failure.errno() == LibcAbi.EACCES || failure.errno() == LibcAbi.EPERM
            ? Reason.PERMISSION
            : Reason.UNAVAILABLE;
    String state;
    if (Files.notExists(node)) {
      reason = Reason.UNAVAILABLE;
      state =
          "does not exist: pass it into the container (--device "
              + node
              + "), or let udev create it";
    } else if (!Files.isReadable(node) || !Files.isWritable(node)) {
      reason = Reason.PERMISSION;
      state = "exists, but this user may not read and write it: change its mode, or join its group";
    } else {
      state =
          "exists and is accessible"
              + (reason == Reason.PERMISSION
                  ? ", so check the container's device rules and the security policy"
                  : "");
    }
    return Errno.explained(
        failure,
        reason,
        "%s cannot be opened: %s; its node %s %s"
            .formatted(device.name(), failure.getMessage(), node, state));
  }
}
