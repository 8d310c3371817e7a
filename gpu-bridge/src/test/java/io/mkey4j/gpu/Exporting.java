package io.mkey4j.gpu;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.Stream;

/**
 * Another JVM that allocates GPU memory behind its bridge's back, as an application does, and
 * exports it.
 */
final class Exporting implements AutoCloseable {
  private final Process process;
  private final PrintWriter commands;
  private final BufferedReader answers;

  Exporting(Vendor vendor, String library) {
    process = ChildJvm.of(Exporting.class, vendor.name(), library).start();
    commands = new PrintWriter(process.getOutputStream(), true, StandardCharsets.UTF_8);
    answers = process.inputReader(StandardCharsets.UTF_8);
  }

  /** Frees the last allocation, makes another, and returns its address. MiB n holds first + n. */
  long allocate(int size, int first) {
    return Long.parseLong(call("allocate " + size + " " + first));
  }

  byte[] export(long offset, long length) {
    return HexFormat.of().parseHex(call("export " + offset + " " + length));
  }

  /** The exporter's own view of one byte. */
  byte peek(long offset) {
    return Byte.parseByte(call("peek " + offset));
  }

  void closeExports() {
    call("withdraw");
  }

  long descriptors() {
    return Long.parseLong(call("descriptors"));
  }

  static long ownDescriptors() {
    return new File("/proc/self/fd").list().length;
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }

  private String call(String command) {
    commands.println(command);
    try {
      String answer = answers.readLine();
      if (answer == null) {
        throw new AssertionError(
            new String(process.getErrorStream().readAllBytes(), StandardCharsets.UTF_8));
      }
      return answer;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public static void main(String[] arguments) throws IOException {
    Vendor vendor = Vendor.valueOf(arguments[0]);
    Driver application = Drivers.open(vendor, arguments[1], false);
    int device = application.devices().size() - 1;
    Settings settings =
        Settings.defaults()
            .with("gpu." + vendor + ".library", arguments[1].isEmpty() ? "auto" : arguments[1]);
    GpuBridge bridge =
        GpuBridge.on(KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), settings));
    List<GpuExport> exports = new ArrayList<>();
    long base = 0;
    BufferedReader in =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      String[] words = line.split(" ", -1);
      int[] numbers = Stream.of(words).skip(1).mapToInt(Integer::parseInt).toArray();
      Object answer = "";
      switch (words[0]) {
        case "allocate" -> {
          if (base != 0) {
            application.free(device, base);
          }
          base = application.allocate(device, numbers[0]);
          byte[] content = new byte[numbers[0]];
          for (int at = 0; at < content.length; at += 1 << 20) {
            Arrays.fill(
                content,
                at,
                Math.min(content.length, at + (1 << 20)),
                (byte) (numbers[1] + (at >> 20)));
          }
          bridge.copyToGpu(base, ByteBuffer.wrap(content));
          answer = base;
        }
        case "export" -> {
          exports.add(bridge.export(base + numbers[0], numbers[1]));
          answer = HexFormat.of().formatHex(exports.get(exports.size() - 1).token());
        }
        case "peek" -> {
          ByteBuffer one = ByteBuffer.allocate(1);
          bridge.copyToHost(one, base + numbers[0]);
          answer = one.get(0);
        }
        case "withdraw" -> exports.forEach(GpuExport::close);
        default -> answer = ownDescriptors();
      }
      System.out.println(answer);
    }
  }
}
