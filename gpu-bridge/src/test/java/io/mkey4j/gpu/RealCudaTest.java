package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.internal.os.BufferAddress;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a real NVIDIA GPU can show without an RDMA card. */
@Tag("cuda")
class RealCudaTest {
  private static final int MIB = 1 << 20;

  @BeforeAll
  static void demandCuda() {
    Features.probe(Settings.defaults()).require("cuda");
  }

  @ParameterizedTest
  @ValueSource(strings = {"no", "yes"})
  void memoryIsFoundAndCopiedFromAnyThread(String async) {
    try (KeyDomain domain = domain(Settings.defaults().with("gpu.cuda.memcpy_async", async));
        GpuBridge bridge = GpuBridge.on(domain);
        GpuBuffer buffer = bridge.gpus(Vendor.CUDA).get(0).allocate(5 * MIB + 3)) {
      byte[] content = new byte[5 * MIB];
      new Random(1).nextBytes(content);
      CompletableFuture.runAsync(
              () -> bridge.copyToGpu(buffer.address() + 3, ByteBuffer.wrap(content)))
          .join();
      ByteBuffer back = ByteBuffer.allocateDirect(5 * MIB);
      bridge.copyToHost(back, buffer.address() + 3);
      assertThat(back.flip()).isEqualTo(ByteBuffer.wrap(content));
      GpuAllocation found = bridge.find(buffer.address() + 4608).orElseThrow();
      assertThat(List.of(found.address(), found.length()))
          .containsExactly(buffer.address(), buffer.length());
      assertThat(Path.of("/sys/bus/pci/devices", found.gpu().pciAddress())).exists();
      assertThat(bridge.find(BufferAddress.of(back))).isEmpty();
    }
  }

  @Test
  void aNewAllocationAtTheSameAddressIsToldApart() {
    try (Driver driver = Drivers.open(Vendor.CUDA, "", false)) {
      long first = driver.allocate(0, 2 * MIB);
      Allocation old = driver.find(first);
      driver.free(0, first);
      assertThat(driver.find(first)).isNull();
      assertThat(driver.allocate(0, 2 * MIB)).isEqualTo(first);
      assertThat(driver.find(first).bufferId()).isNotEqualTo(old.bufferId());
      driver.free(0, first);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {5000, 4 * MIB})
  void anInteriorRangeIsExportedAsADmabuf(int size) {
    try (Driver driver = Drivers.open(Vendor.CUDA, "", false)) {
      long neighbour = driver.allocate(0, 512);
      long base = driver.allocate(0, size);
      Allocation allocation = driver.find(base);
      driver.prepareForRdma(allocation);
      Driver.Dmabuf dmabuf = driver.exportDmabuf(allocation, base + 4608, 100);
      List<String> info = SystemFiles.lines(Path.of("/proc/self/fdinfo/" + dmabuf.fd()));
      long exported =
          info.stream()
              .filter(line -> line.startsWith("size:"))
              .mapToLong(line -> Long.parseLong(line.substring(5).strip()))
              .sum();
      assertThat(info).anyMatch(line -> line.startsWith("exp_name:"));
      assertThat(exported).isGreaterThanOrEqualTo(dmabuf.offset() + 100);
      assertThat((base + 4608 - dmabuf.offset()) % Libc.pageSize()).isZero();
      Libc.close(dmabuf.fd());
      driver.free(0, base);
      driver.free(0, neighbour);
    }
  }

  @Test
  void anotherJvmsMemoryOpensAtTheRightOffsetAndGoesStale() {
    try (KeyDomain domain = domain(Settings.defaults());
        GpuBridge bridge = GpuBridge.on(domain);
        Exporting exporter = new Exporting(Vendor.CUDA, "")) {
      long descriptors = 0;
      for (int round = 0; round < 50; round++) {
        exporter.allocate(round % 5 == 4 ? 5000 : (2 + round % 3) * MIB, round);
        long offset = round % 5 == 4 ? 4608 : MIB + 4608;
        try (GpuImport imported = bridge.open(exporter.export(offset, 100))) {
          ByteBuffer seen = ByteBuffer.allocate(1);
          bridge.copyToHost(seen, imported.address());
          assertThat(seen.get(0)).isEqualTo((byte) (round + offset / MIB));
          bridge.copyToGpu(imported.address() + 1, ByteBuffer.wrap(new byte[] {-1}));
          assertThat(exporter.peek(offset + 1)).isEqualTo((byte) -1);
          imported.validate();
        }
        exporter.closeExports();
        descriptors = round == 5 ? Exporting.ownDescriptors() : descriptors;
      }
      bridge.flush();
      assertThat(bridge.ipcCache(Vendor.CUDA).stats().stale()).isPositive();
      assertThat(Exporting.ownDescriptors()).isLessThanOrEqualTo(descriptors);
    }
  }

  private static KeyDomain domain(Settings settings) {
    return KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), settings);
  }
}
