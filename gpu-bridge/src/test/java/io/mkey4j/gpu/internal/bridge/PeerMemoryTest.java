package io.mkey4j.gpu.internal.bridge;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.spi.DomainAccess;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The peer-memory path, on the simulator alone: no rig has such a module. Host memory plays the
 * GPU's.
 */
class PeerMemoryTest {
  private static final int SIZE = 64 << 20;

  @TempDir Path sysfs;

  private final SimulatedDevice device =
      SimulatedDevice.builder().dmabuf(false).faultPages(false).build();
  private final Mapping memory = Mapping.anonymous(SIZE);

  @AfterEach
  void unmap() {
    memory.close();
  }

  @ParameterizedTest
  @CsvSource({"try, EOPNOTSUPP", "no, gpu.cuda.dmabuf is no"})
  void theModuleServesWhereDmabufDoesNotAndThePlanSaysSo(String wish, String cause)
      throws IOException {
    Files.createFile(sysfs.resolve("peermem"));
    memory.put(4608, new byte[] {7});
    try (KeyDomain domain = domain(wish)) {
      Registration key =
          bridge(domain).register(memory.address() + 4608, SIZE - 4608, Access.REMOTE_READ);
      assertThat(key.plan().explain()).startsWith("chunked").contains("peer-memory module", cause);
      assertThat(device.read(key.rkey(), key.iova(), 1)).containsExactly(7);
      assertThat(Libc.isResident(memory.address() + SIZE - 1)).as("prefaulted").isFalse();
    }
  }

  @Test
  void withNeitherBothAreNamed() {
    try (KeyDomain domain = domain("try")) {
      assertThatThrownBy(() -> bridge(domain).acquire(memory.address(), 8, Access.REMOTE_READ))
          .hasMessageContainingAll("ibv_reg_dmabuf_mr", "no module", "peermem");
    }
  }

  @Test
  void whenTheModuleFailsTooBothCausesAreNamed() throws IOException {
    Files.createFile(sysfs.resolve("peermem"));
    try (KeyDomain domain = domain("try")) {
      device.failRegistration(1, LibcAbi.EFAULT);
      assertThatThrownBy(() -> bridge(domain).register(memory.address(), 8, Access.REMOTE_READ))
          .hasMessageContainingAll("ibv_reg_dmabuf_mr", "Peer memory: ibv_reg_mr_iova2", "EFAULT")
          .cause()
          .hasMessageContaining("EOPNOTSUPP");
    }
  }

  @Test
  void requiredDmabufDoesNotFallBack() throws IOException {
    Files.createFile(sysfs.resolve("peermem"));
    try (KeyDomain domain = domain("yes")) {
      assertThatThrownBy(() -> bridge(domain).register(memory.address(), 8, Access.REMOTE_READ))
          .hasMessageContaining("EOPNOTSUPP");
    }
  }

  private KeyDomain domain(String wish) {
    return KeyDomain.on(
        device.protectionDomain(),
        Settings.defaults().with("ksm.threshold", "0").with("gpu.cuda.dmabuf", wish));
  }

  private GpuBridge bridge(KeyDomain domain) {
    Driver driver =
        (Driver)
            java.lang.reflect.Proxy.newProxyInstance(
                getClass().getClassLoader(),
                new Class<?>[] {Driver.class},
                (proxy, method, arguments) ->
                    switch (method.getName()) {
                      case "find" ->
                          new Driver.Allocation(0, memory.address(), SIZE, 1, Driver.Kind.PLAIN);
                      case "devices" -> List.of(new Driver.Device(0, new UUID(0, 0), "", 1L << 40));
                      case "prepareForRdma" -> true;
                      case "exportDmabuf" ->
                          new Driver.Dmabuf(Libc.openForReading(Path.of("/dev/null")), 0);
                      case "peerMemorySigns" -> List.of("peermem");
                      default -> null;
                    });
    return Bridge.open(
        DomainAccess.of(domain),
        new Backend.Loader() {
          @Override
          public Driver open(Vendor vendor, String library, boolean asyncCopies) {
            return driver;
          }

          @Override
          public boolean inProcess(Vendor vendor, String library) {
            return vendor == Vendor.CUDA;
          }
        },
        sysfs);
  }
}
