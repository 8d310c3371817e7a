package io.mkey4j.cli;

import io.mkey4j.cli.internal.device.Device;
import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.cli.internal.device.GpuMemory;
import io.mkey4j.cli.internal.device.HostMemory;
import io.mkey4j.cli.internal.device.Sizes;
import io.mkey4j.cli.internal.device.TestMemory;
import io.mkey4j.cli.internal.report.ProgressPrinter;
import io.mkey4j.cli.internal.report.RegisterReport;
import io.mkey4j.cli.internal.selftest.ByteCheck;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import java.io.PrintWriter;
import java.time.Duration;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

@Command(
    name = "register",
    description = "Register fresh memory, time each phase, and check bytes through the key.",
    sortOptions = false,
    footer = "%nA SIZE is a number of bytes, or ends in k, m, g or t (powers of 1024).")
@SuppressWarnings("NullAway.Init") // picocli fills the fields.
final class RegisterCommand implements Runnable {
  @Spec CommandSpec spec;

  @Option(
      names = "--device",
      paramLabel = "NAME",
      description =
          "An RDMA device or its IP address, or sim for the simulator. Default: the first usable"
              + " device, or else the simulator.")
  @Nullable String deviceName;

  @Option(
      names = "--size",
      paramLabel = "SIZE",
      converter = Sizes.class,
      defaultValue = "1g",
      description = "How much to register. Default: ${DEFAULT-VALUE}.")
  long size;

  @Option(
      names = "--offset",
      paramLabel = "SIZE",
      converter = Sizes.class,
      description = "How far past a 1 GiB boundary the range starts. Default: 0.")
  long offset;

  @Option(
      names = "--chunk-size",
      paramLabel = "SIZE",
      description =
          "Sets ksm.chunk_size, a power of two. Only ranges from ksm.threshold up are chunked.")
  @Nullable String chunkSize;

  @Option(names = "--threads", paramLabel = "N", description = "Sets ksm.threads.")
  @Nullable String threads;

  @Option(
      names = "--memory",
      paramLabel = "KIND",
      defaultValue = "host",
      description = "host, cuda, hip or ze. Default: ${DEFAULT-VALUE}.")
  String memoryKind;

  @Mixin SettingsOptions options;
  @Mixin OutputOptions output;

  @Override
  public void run() {
    if (size <= 0) {
      throw usage("--size must be at least 1 byte, but is " + size);
    }
    if (offset < 0 || offset >= Sizes.GIB) {
      throw usage("--offset must be less than 1g and not negative, but is " + offset);
    }
    Settings settings = settings();
    PrintWriter err = spec.commandLine().getErr();

    RegisterReport report;
    Vendor vendor = vendor();
    try (Device device = Device.open(deviceName, settings, err);
        TestMemory memory =
            vendor == null
                ? new HostMemory(size, offset)
                : new GpuMemory(device.domain(), vendor, size, offset)) {
      err.printf("Registering %s on %s%n", Sizes.format(size), device.name());
      report = measure(device, memory, err);
    }
    output.print(report, spec.commandLine().getOut());
    if (report.bytes().status() == ByteCheck.Status.FAILED) {
      throw new Failure("the byte check failed: " + report.bytes().detail());
    }
  }

  private RegisterReport measure(Device device, TestMemory memory, PrintWriter err) {
    try (ProgressPrinter progress = output.progress(err)) {

      long start = System.nanoTime();
      try (Registration key = memory.register(device.domain(), size, progress)) {
        Duration total = since(start);
        Plan plan = key.plan();
        ByteCheck bytes = ByteCheck.run(device, key, memory);
        start = System.nanoTime();
        key.close();
        Duration release = since(start);
        return new RegisterReport(
            device.name(),
            device.kind(),
            memory.describe(),
            memory.address(),
            size,
            plan,
            total,
            release,
            bytes);
      }
    }
  }

  private @Nullable Vendor vendor() {
    if (memoryKind.equalsIgnoreCase("host")) {
      return null;
    }
    return Stream.of(Vendor.values())
        .filter(vendor -> vendor.toString().equalsIgnoreCase(memoryKind))
        .findFirst()
        .orElseThrow(() -> usage("--memory must be host, cuda, hip or ze, but is " + memoryKind));
  }

  private Settings settings() {
    Settings settings = options.settings();
    settings = options.withFlag(settings, "--chunk-size", "ksm.chunk_size", chunkSize);
    return options.withFlag(settings, "--threads", "ksm.threads", threads);
  }

  private ParameterException usage(String message) {
    return new ParameterException(spec.commandLine(), message);
  }

  private static Duration since(long startNanos) {
    return Duration.ofNanos(System.nanoTime() - startNanos);
  }
}
