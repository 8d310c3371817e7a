package io.mkey4j.gpu.internal.driver;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.gpu.Vendor;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.DynamicLoader;
import io.mkey4j.verbs.internal.ffi.Library;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class DriversTest {
  /** Prints each step of opening a library. */
  static final class Open {
    public static void main(String[] arguments) {
      Vendor vendor = Vendor.valueOf(arguments[0]);
      String library = arguments[1];
      try {
        System.out.println("before " + Drivers.inProcess(vendor, library));
        System.out.println("again " + Drivers.inProcess(vendor, library));
        System.out.println("file " + Drivers.load(vendor, library));
        System.out.println("after " + Drivers.inProcess(vendor, library));
        Drivers.open(vendor, library, false).close();
      } catch (RdmaException e) {
        System.out.println(e.reason() + " " + e.getMessage());
      }
    }
  }

  /** Prints those of the symbols that a library has. */
  static final class Resolve {
    public static void main(String[] arguments) {
      var library = DynamicLoader.load(arguments[0]);
      for (int i = 1; i < arguments.length; i++) {
        Library.lookUp(library, arguments[i]).ifPresent(f -> System.out.println(f.getName()));
      }
    }
  }

  /** Conda's libraries need their own, newer C++ runtime, and the JVM loads the system's first. */
  private static ChildJvm withRuntimeOf(String library, ChildJvm child) {
    Path runtime = Path.of(library).resolveSibling("libstdc++.so.6");
    return Files.exists(runtime) ? child.env("LD_PRELOAD", runtime.toString()) : child;
  }

  private static String printedBy(ChildJvm child) {
    var result = child.run();
    assertThat(result.exitCode()).as(result.stdout() + result.stderr()).isZero();
    return result.stdout();
  }

  private static String realLibrary(Vendor vendor) {
    if (vendor == Vendor.ZE) {
      return "/usr/lib/" + (isArm() ? "aarch64" : "x86_64") + "-linux-gnu/libze_loader.so.1";
    }
    String path = System.getProperty("testbed.gpu." + vendor);
    return Objects.requireNonNull(path, "testbed/run headers names the real libraries");
  }

  private static boolean isArm() {
    return System.getProperty("os.arch").equals("aarch64");
  }

  @ParameterizedTest
  @EnumSource
  void missingLibraryIsUnavailableWithARemedy(Vendor vendor, @TempDir Path empty) {
    String library = empty.resolve("libabsent.so.1").toString();

    assertThat(Drivers.inProcess(vendor, library)).isFalse();
    assertThatThrownBy(() -> Drivers.open(vendor, library, false))
        .isInstanceOfSatisfying(
            RdmaException.class, e -> assertThat(e.reason()).isEqualTo(Reason.UNAVAILABLE))
        .hasMessageContainingAll(vendor + " is unavailable", library, "install");
  }

  @Test
  void wrongLibraryNamesTheSymbolsThatItLacks() {
    assertThat(Drivers.inProcess(Vendor.CUDA, "libm.so.6")).isTrue();
    assertThatThrownBy(() -> Drivers.load(Vendor.CUDA, "libm.so.6"))
        .isInstanceOf(RdmaException.class)
        .hasMessageContainingAll("libm.so.6 lacks cuInit", "cuIpcOpenMemHandle_v2");
  }

  @Test
  void brokenJnaIsUnavailable() {
    ChildJvm child =
        ChildJvm.of(Open.class, "CUDA", "")
            .property("jna.nounpack", "true")
            .property("jna.nosys", "true");

    assertThat(printedBy(child)).contains("before false", "UNAVAILABLE JNA is unavailable");
  }

  @Tag("headers")
  @ParameterizedTest
  @EnumSource
  void realLibraryHasEveryRequiredSymbolAndNoDevice(Vendor vendor) throws IOException {
    String library = realLibrary(vendor);
    // Hides any GPU that the machine has.
    ChildJvm child =
        withRuntimeOf(library, ChildJvm.of(Open.class, vendor.name(), library))
            .env("HIP_VISIBLE_DEVICES", "-1")
            .env("ZE_AFFINITY_MASK", "99");

    assertThat(printedBy(child))
        .contains(
            "before false",
            "again false",
            "file " + Path.of(library).toRealPath(),
            "after true",
            "UNAVAILABLE " + vendor + " has no device");
  }

  @Tag("headers")
  @Test
  void realLibrariesHaveTheOptionalSymbolsAsWeSpellThem() {
    Path hip = Path.of(realLibrary(Vendor.HIP));
    Path hsa = hip.resolveSibling("libhsa-runtime64.so.1");

    assertHas(hsa.toString(), Hsa.EXPORT);
    assertHas(hip.toString(), Hsa.EXPORT, "hipPointerSetAttribute", "hipGetLastError");
    assertHas(
        realLibrary(Vendor.CUDA),
        "cuMemGetHandleForAddressRange",
        "cuCtxGetFlags",
        "cuCtxSetFlags");
    assertHas(realLibrary(Vendor.ZE), "zeDeviceGetSubDevices", "zeDevicePciGetPropertiesExt");
  }

  private static void assertHas(String library, String... symbols) {
    String[] arguments =
        Stream.concat(Stream.of(library), Stream.of(symbols)).toArray(String[]::new);
    ChildJvm child = withRuntimeOf(library, ChildJvm.of(Resolve.class, arguments));
    assertThat(printedBy(child).lines()).containsExactly(symbols);
  }
}
