package io.mkey4j.ksm.internal.probe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Probe;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ibv.VerbsDevices;
import io.mkey4j.verbs.internal.ibv.VerbsDevices.Listed;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.StringJoiner;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/** Finds devices and opens them, and explains whatever stands in the way. */
public final class Devices {
  public static final Devices SYSTEM =
      new Devices(() -> VerbsDevices.list(), (name, devx) -> Mlx5.open(name, devx));

  private static final String NONE =
      "libibverbs lists no device. Check that the card's driver is loaded (rdma link), that its"
          + " provider is installed (Debian and Ubuntu: ibverbs-providers), and in a container that"
          + " /dev/infiniband is passed in";

  /** {@code eligible} are the usable devices that {@code verbs.device} allows. */
  record Report(String explain, List<Probe.Device> devices, List<ProbedDevice> eligible)
      implements Probe {
    static Report failed(Throwable e) {
      return new Report(String.valueOf(e.getMessage()), List.of(), List.of());
    }

    @Override
    public boolean usable() {
      return !eligible.isEmpty();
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
      List<Listed> listed = lister.get();
      List<ProbedDevice> found = listed.stream().map(each -> examine(each, settings)).toList();
      List<ProbedDevice> allowed =
          found.stream().filter(each -> chosen.isEmpty() || each.name().equals(chosen)).toList();
      String text = allowed.stream().map(ProbedDevice::explain).collect(Collectors.joining("\n"));
      if (allowed.isEmpty()) {
        text = chosen.isEmpty() ? NONE : noSuchDevice(chosen, listed);
      }
      return new Report(
          text, List.copyOf(found), allowed.stream().filter(ProbedDevice::usable).toList());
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
    for (Listed device : lister.get()) {
      try {
        return open(device, SettingValues.of(settings));
      } catch (RdmaException e) {
        obstacles.add(e.getMessage());
      }
    }
    throw new RdmaException(Reason.UNAVAILABLE, "no RDMA device is usable: " + obstacles);
  }

  public KeyDomain open(String name, Settings settings) {
    requireNonNull(name, "device");
    List<Listed> devices;
    try {
      devices = lister.get();
    } catch (RdmaException e) {
      throw Errno.explained(e, e.reason(), "cannot open device '" + name + "': " + e.getMessage());
    }
    for (Listed device : devices) {
      if (device.name().equals(name)) {
        return open(device, SettingValues.of(settings));
      }
    }
    throw new RdmaException(Reason.NO_SUCH_DEVICE, noSuchDevice(name, devices));
  }

  private static String noSuchDevice(String name, List<Listed> devices) {
    return "there is no device '%s': %s"
        .formatted(
            name,
            devices.isEmpty()
                ? NONE
                : "choose from " + devices.stream().map(Listed::name).toList());
  }

  private Domain open(Listed device, SettingValues settings) {
    Pd pd;
    try {
      pd = opener.apply(device.name(), settings.get(CoreSettings.DEVX) != Ternary.NO);
    } catch (RdmaException e) {
      throw explain(device, e);
    }
    return Domain.owning(pd, settings);
  }

  private ProbedDevice examine(Listed device, SettingValues settings) {
    try (Domain domain = open(device, settings)) {
      return ProbedDevice.of(device.name(), domain);
    } catch (RuntimeException e) {
      return ProbedDevice.unusable(device.name(), String.valueOf(e.getMessage()));
    }
  }

  // libibverbs may overwrite EACCES with ENOENT, so look at the node and not only at errno.
  private static RdmaException explain(Listed device, RdmaException failure) {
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
