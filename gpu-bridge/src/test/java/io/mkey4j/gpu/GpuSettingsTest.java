package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.verbs.RdmaException.Reason;
import java.nio.file.Path;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class GpuSettingsTest extends OnStandIns {
  @ParameterizedTest
  @EnumSource
  void onlyTheNamedLibraryIsTried(Flavour driver, @TempDir Path folder) {
    String absent = folder.resolve("libabsent.so").toString();
    open(driver, "library", absent);
    assertFails(Reason.UNAVAILABLE, absent, () -> bridge.gpus(driver.vendor));
  }

  @ParameterizedTest
  @EnumSource
  void aDisabledVendorIsNotUsed(Flavour driver) {
    open(driver, "enable", "no");
    assertFails(
        Reason.UNAVAILABLE, "gpu." + driver.vendor + ".enable", () -> bridge.gpus(driver.vendor));
  }

  @ParameterizedTest
  @EnumSource
  void withoutDmabufOnlyThePeerMemoryModuleIsTried(Flavour driver) {
    open(driver, "dmabuf", "no");
    long pointer = bridge.gpus(driver.vendor).get(0).allocate(MIB).address();
    assertThatThrownBy(() -> bridge.register(pointer, MIB, RW))
        .hasMessageContaining("gpu." + driver.vendor + ".dmabuf is no");
  }
}
