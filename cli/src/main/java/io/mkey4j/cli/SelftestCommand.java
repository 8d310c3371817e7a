package io.mkey4j.cli;

import io.mkey4j.cli.internal.device.Device;
import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.cli.internal.report.InfoReport;
import io.mkey4j.cli.internal.report.SelftestReport;
import io.mkey4j.cli.internal.selftest.Outcome;
import io.mkey4j.cli.internal.selftest.Selftest;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.Settings;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

@Command(
    name = "selftest",
    description = "Move bytes through every kind of key, and check the firmware's rules.",
    sortOptions = false)
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class SelftestCommand implements Runnable {
  @Spec CommandSpec spec;

  @Option(
      names = "--device",
      paramLabel = "NAME",
      description =
          "An RDMA device or its IP address, or sim for the simulator. Default: the first usable"
              + " device.")
  @Nullable String deviceName;

  @Option(
      names = "--port",
      paramLabel = "N",
      description = "The device's port. Default: an active one.")
  @Nullable Integer portNumber;

  @Option(
      names = "--gid-index",
      paramLabel = "N",
      description = "The port's GID. Default: the first that works.")
  @Nullable Integer gidIndex;

  @Option(
      names = "--timeout",
      paramLabel = "SECONDS",
      defaultValue = "60",
      description = "The limit of each wait. Default: ${DEFAULT-VALUE}.")
  int seconds;

  @Option(
      names = "--listen",
      paramLabel = "ADDRESS:PORT",
      description = "Wait there for one peer; port 0 takes a free one.")
  @Nullable String listen;

  @Option(
      names = "--connect",
      paramLabel = "ADDRESS:PORT",
      description = "Test with the peer that listens there.")
  @Nullable String connect;

  @Option(
      names = "--junit",
      paramLabel = "FILE",
      description = "Also write the result as JUnit XML.")
  @Nullable Path junit;

  @Option(
      names = "--report",
      paramLabel = "FILE",
      description = "Also write all that a bug report needs, as JSON.")
  @Nullable Path reportFile;

  @Mixin RequireOptions required;
  @Mixin SettingsOptions options;
  @Mixin OutputOptions output;

  private final Map<String, String> environment = new LinkedHashMap<>();
  private final List<Outcome> outcomes = new ArrayList<>();

  @Override
  public void run() {
    if (seconds < 1 || seconds > 86_400) {
      throw usage("--timeout must be from 1 to 86400 seconds, but is " + seconds);
    }
    if (listen != null && connect != null) {
      throw usage("give --listen or --connect, not both");
    }
    InetSocketAddress address =
        listen != null ? address(listen) : connect != null ? address(connect) : null;
    Settings settings = options.settings();
    environment.put("version", Features.version());
    environment.put(
        "kernel", System.getProperty("os.version") + " " + System.getProperty("os.arch"));
    environment.put("jvm", System.getProperty("java.vm.name") + " " + Runtime.version());

    // A run that cannot start still leaves a report.
    Outcome setup =
        Outcome.of(
            "setup",
            true,
            () -> {
              try (Device device = Device.openWithoutFallback(deviceName, settings)) {
                test(device, settings, address);
                return "the device opened and closed";
              }
            });
    outcomes.add(0, setup);
    SelftestReport report = new SelftestReport(environment, outcomes);
    output.print(report, spec.commandLine().getOut());
    if (junit != null) {
      report.writeJunit(junit);
    }
    if (reportFile != null) {
      report.writeWith(new InfoReport(Features.probe(settings)), reportFile);
    }
    for (Outcome each : outcomes) {
      if (each.status() == Outcome.Status.FAILED) {
        throw new Failure("the self-test failed, first in " + each.name() + ": " + each.detail());
      }
    }
  }

  private void test(Device device, Settings settings, @Nullable InetSocketAddress address) {
    Selftest test =
        new Selftest(
            device, settings, required.names(), Duration.ofSeconds(seconds), environment, outcomes);
    Features features = test.checkFeatures();
    test.findPort(portNumber, gidIndex);
    if (address == null) {
      test.runAlone(features);
    } else {
      test.runWithPeer(address, listen != null, spec.commandLine().getErr());
    }
  }

  private InetSocketAddress address(String text) {
    int colon = text.lastIndexOf(':');
    String port = text.substring(colon + 1);
    if (colon < 1 || !port.matches("[0-9]{1,5}") || Integer.parseInt(port) > 0xffff) {
      throw usage("expected ADDRESS:PORT, but got '" + text + "'");
    }
    return new InetSocketAddress(text.substring(0, colon), Integer.parseInt(port));
  }

  private ParameterException usage(String message) {
    return new ParameterException(spec.commandLine(), message);
  }
}
