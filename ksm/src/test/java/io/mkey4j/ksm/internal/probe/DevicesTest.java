package io.mkey4j.ksm.internal.probe;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.OnRig;
import io.mkey4j.ksm.Probe;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ibv.VerbsDevices.Listed;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DevicesTest extends OnRig {
  @Test
  void theFirstDeviceThatOpensIsChosenAndTheOthersAreExplained(@TempDir Path folder)
      throws IOException {
    Path present = Files.createFile(folder.resolve("uverbs0"));
    Devices devices =
        new Devices(
            () ->
                List.of(
                    new Listed("denied", present),
                    new Listed("absent", folder.resolve("uverbs1")),
                    new Listed("good", present)),
            (name, devx) ->
                switch (name) {
                  case "denied" -> throw Errno.failure("ibv_open_device", LibcAbi.EACCES);
                  case "absent" -> throw Errno.failure("ibv_open_device", LibcAbi.ENOENT);
                  default -> Pd.of(SimulatedDevice.builder().name(name).build().protectionDomain());
                });

    assertThat(closing(devices.openFirst(PLAIN)).protectionDomain().deviceName()).isEqualTo("good");
    failure(Reason.PERMISSION, () -> devices.openFirst(PLAIN.with("verbs.device", "denied")));
    Probe probe = devices.probe();
    assertThat(probe.usable()).isTrue();
    assertThat(probe.devices())
        .extracting(Probe.Device::usable)
        .containsExactly(false, false, true);
    assertThat(probe.devices().get(0).explain()).contains("EACCES", "exists and is accessible");
    assertThat(probe.devices().get(1).explain())
        .contains("ENOENT", "uverbs1 does not exist", "--device");
    failure(Reason.PERMISSION, () -> devices.open("denied", PLAIN));
    assertThat(failure(Reason.NO_SUCH_DEVICE, () -> devices.open("other", PLAIN)))
        .hasMessageContaining("[denied, absent, good]");
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({"PEDANTIC, mlx5_0", "NO_QUEUES, second", "NO_GIDS, second", "PORT_DOWN, second"})
  void aDeviceThatConnectsIsPreferredToOneBeforeIt(String flaw, String chosen) {
    rig().set(flaw, 1);
    Devices devices =
        new Devices(
            () -> List.of(new Listed("mlx5_0", Path.of("/")), new Listed("second", Path.of("/"))),
            (name, devx) ->
                name.equals("mlx5_0")
                    ? Mlx5.open(name, devx)
                    : Pd.of(SimulatedDevice.builder().name(name).build().protectionDomain()));

    assertThat(closing(devices.openFirst(PLAIN)).protectionDomain().deviceName()).isEqualTo(chosen);
  }

  @Test
  void aKernelWithoutPopulateGoesOnWithoutPrefaulting() {
    Domain domain =
        closing(
            new Domain(
                rig().pd(),
                false,
                SettingValues.of(CHUNKED),
                (address, length, advice) -> LibcAbi.EINVAL));
    Registration key = domain.register(untouched(8 * MIB).address(), 8 * MIB, RW);
    assertThat(key.plan().explain()).contains("without prefaulting", "Linux 5.14");
    assertThat(read(key, 8 * MIB - 1, 1)).containsExactly(0);
  }
}
