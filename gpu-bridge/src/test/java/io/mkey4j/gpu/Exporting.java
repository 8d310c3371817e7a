package io.mkey4j.gpu;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.verbs.Access;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.function.UnaryOperator;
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
    this(vendor, library, UnaryOperator.identity());
  }

  Exporting(Vendor vendor, String library, UnaryOperator<ChildJvm> options) {
    process = options.apply(ChildJvm.of(Exporting.class, vendor.name(), library)).start();
    commands = new PrintWriter(process.getOutputStream(), true, StandardCharsets.UTF_8);
    answers = process.inputReader(StandardCharsets.UTF_8);
  }

  /** Frees the last allocation, makes another, and returns its address. MiB n holds first + n. */
  long allocate(int size, int first) {
    return Long.parseLong(call("allocate " + size + " " + first));
  }

  /** A further allocation, in which no byte is touched. Later calls mean that one. */
  void allocateUntouched(int size) {
    call("untouched " + size);
  }

  byte[] export(long offset, long length) {
    return HexFormat.of().parseHex(call("export " + offset + " " + length));
  }

  /** CUDA memory of segments of 1 MiB, in place of {@link #allocate}. */
  void vmm(int segments, int first) {
    call("vmm " + segments + " " + first);
  }

  /** Maps other memory, which is zeroed, under one segment. */
  void remap(long offset) {
    call("remap " + offset);
  }

  byte[] exportForKeys(long offset, long length) {
    return HexFormat.of().parseHex(call("keys " + offset + " " + length));
  }

  long exportedBytes() {
    return Long.parseLong(call("exported"));
  }

  /** Closes its bridge, and opens another. The memory stays. */
  void restart() {
    call("restart");
  }

  /** Returns once every thread of a stopped process has stopped. */
  void signal(String name) {
    String script =
        "kill -$0 $1; while [ $0 = STOP ] && grep -L '(stopped)' /proc/$1/task/*/status | grep -q"
            + " .; do :; done";
    try {
      new ProcessBuilder("sh", "-c", script, name, String.valueOf(process.pid()))
          .start()
          .onExit()
          .join();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The exporter's own view of one byte. */
  byte peek(long offset) {
    return Byte.parseByte(call("peek " + offset));
  }

  void free() {
    call("free");
  }

  /** Attaches the first bytes of the allocation; with 0, ends that. */
  void attach(int length) {
    call("attach " + length);
  }

  void closeExports() {
    call("withdraw");
  }

  long descriptors() {
    return Long.parseLong(call("descriptors"));
  }

  /**
   * Leaves out the files that the JVM's own threads open at any time: classes, and its cgroup's
   * limits.
   */
  static long ownDescriptors() {
    return ownTargets().size();
  }

  /** What those descriptors refer to. */
  static List<String> ownTargets() {
    return Stream.of(new File("/proc/self/fd").listFiles())
        .map(Exporting::target)
        // The stand-in keeps a ring for each thread that has pinned beside another.
        .filter(target -> !target.equals("anon_inode:[io_uring]"))
        .filter(target -> !target.matches("|/(proc|sys)/.*|/dev/u?random|.*\\.(jar|class)"))
        .toList();
  }

  private static String target(File descriptor) {
    try {
      return Files.readSymbolicLink(descriptor.toPath()).toString();
    } catch (IOException closed) {
      return "";
    }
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
        Settings.load()
            .with("gpu." + vendor + ".library", arguments[1].isEmpty() ? "auto" : arguments[1]);
    KeyDomain domain = KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), settings);
    GpuBridge bridge = GpuBridge.on(domain);
    List<GpuExport> exports = new ArrayList<>();
    long base = 0;
    RegistrationCache.Attachment attached = null;
    BufferedReader in =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      String[] words = line.split(" ", -1);
      int[] numbers = Stream.of(words).skip(1).mapToInt(Integer::parseInt).toArray();
      Object answer = "";
      switch (words[0]) {
        case "allocate", "vmm" -> {
          if (base != 0) {
            application.free(device, base);
          }
          boolean vmm = words[0].equals("vmm");
          base =
              vmm
                  ? Flavour.CUDA.call("vmm", 1L << 20, numbers[0])
                  : application.allocate(device, numbers[0]);
          byte[] content = new byte[vmm ? numbers[0] << 20 : numbers[0]];
          for (int at = 0; at < content.length; at += 1 << 20) {
            Arrays.fill(
                content,
                at,
                Math.min(content.length, at + (1 << 20)),
                (byte) (numbers[1] + (at >> 20)));
          }
          bridge.copyToGpu(base, ByteBuffer.wrap(content));
          if (vmm) {
            bridge.find(base).orElseThrow().gpu().prepareForRdma();
          }
          answer = base;
        }
        case "remap" -> answer = Flavour.CUDA.call("vmm_remap", base + numbers[0]);
        case "free" -> {
          application.free(device, base);
          base = 0;
        }
        case "untouched" -> base = application.allocate(device, numbers[0]);
        case "attach" -> {
          if (attached != null) {
            attached.close();
          }
          attached = numbers[0] == 0 ? null : bridge.attach(base, numbers[0], Access.REMOTE_READ);
        }
        case "exported" -> answer = Flavour.CUDA.count("exported_bytes");
        case "restart" -> {
          bridge.close();
          bridge = GpuBridge.on(domain);
        }
        case "export", "keys" -> {
          exports.add(
              words[0].equals("keys")
                  ? bridge.exportForKeys(base + numbers[0], numbers[1])
                  : bridge.export(base + numbers[0], numbers[1]));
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
