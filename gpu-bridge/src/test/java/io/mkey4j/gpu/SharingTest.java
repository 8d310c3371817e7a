package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.gpu.internal.ipc.IpcToken;
import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.UnixSocket;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Several importers, exporters that stall or die, containers, and sharing with no mapping. */
class SharingTest extends OnStandIns {
  private Exporting exporter;

  @ParameterizedTest
  @EnumSource
  void aTokenOpensWhateverElseIsOpenAndClosingOneUserLeavesTheOthers(Flavour driver) {
    start(driver);
    exporter.allocate(MIB, 1);
    GpuImport withdrawn = bridge.open(exporter.export(0, 8));
    exporter.closeExports();
    assertFails(Reason.STALE_TOKEN, "closed that export", withdrawn::validate);
    GpuImport first = bridge.open(exporter.export(0, 8));
    GpuLease lease = first.acquire(RW);
    withdrawn.close();

    exporter.restart();
    byte[] token = exporter.export(0, 8);
    assertThat(firstByte(bridge.open(token))).isEqualTo((byte) 1);
    try (GpuBridge second = secondBridge()) {
      assertThat(firstByte(second.open(token))).isEqualTo((byte) 1);
    }
    bridge.flush();

    ByteBuffer seenByGpu = ByteBuffer.allocate(1);
    bridge.copyToHost(seenByGpu, first.address());
    assertThat(read(lease, 0, 1)).containsExactly(seenByGpu.get(0)).containsExactly(1);
  }

  @Test
  void aStaleMappingThatIsIdleInAnotherBridgeGivesWay() {
    start(Flavour.CUDA);
    exporter.allocate(MIB, 1);
    firstByte(closing(secondBridge()).open(exporter.export(0, 8)));

    exporter.allocate(MIB, 2);

    assertThat(firstByte(bridge.open(exporter.export(0, 8)))).isEqualTo((byte) 2);
  }

  @ParameterizedTest
  @ValueSource(longs = {0, 1})
  void aLevelZeroImportNeitherLosesNorLeaksADescriptor(long driverKeepsIt) throws IOException {
    start(Flavour.ZE);
    set("keeps_import_fd", driverKeepsIt);
    exporter.allocate(MIB, 4);
    byte[] token = exporter.export(0, 8);
    GpuImport imported = bridge.open(token);
    List<InputStream> files = new ArrayList<>();
    for (int i = 0; i < 8; i++) {
      files.add(closing(Files.newInputStream(Path.of("/dev/zero"))));
    }

    assertThat(firstByte(imported)).isEqualTo((byte) 4);
    bridge.flush();

    for (InputStream file : files) {
      assertThat(file.read()).isZero();
    }
    assertThat(deviceDescriptors()).isZero();
  }

  @Test
  void aStoppedExporterHoldsUpOnlyItsOwnTokens() {
    start(Flavour.CUDA);
    Exporting stopped = closing(new Exporting(Vendor.CUDA, flavour.library()));
    stopped.allocate(MIB, 1);
    exporter.allocate(MIB, 2);
    byte[] unanswered = stopped.export(0, 8);
    stopped.signal("STOP");
    CompletableFuture<GpuImport> waiting =
        CompletableFuture.supplyAsync(
            () -> bridge.open(unanswered), work -> new Thread(work).start());
    // The kernel lists a connection that has not been accepted under the listener's name.
    while (SystemFiles.lines(Path.of("/proc/net/unix")).stream()
            .filter(line -> line.endsWith(endpointOf(unanswered).toString()))
            .count()
        < 2) {
      assertThat(waiting).isNotDone();
    }

    assertThat(firstByte(bridge.open(exporter.export(0, 8)))).isEqualTo((byte) 2);
    bridge.export(bridge.gpus(Vendor.CUDA).get(0).allocate(MIB).address(), 8).close();
    bridge.flush();
    bridge.close();

    assertThat(waiting).isNotDone();
    stopped.signal("CONT");
    assertThatThrownBy(waiting::join).hasMessageContaining("closed");
    assertThat(deviceDescriptors()).isZero();
  }

  @Test
  void silentClientsHoldUpNobody() {
    start(Flavour.CUDA);
    exporter.allocate(MIB, 1);
    byte[] token = exporter.export(0, 8);
    long before = exporter.descriptors();

    for (int i = 0; i < 100; i++) {
      closing(UnixSocket.connect(endpointOf(token), null, Duration.ofSeconds(30)));
    }

    assertThat(firstByte(bridge.open(token))).isEqualTo((byte) 1);
    assertThat(exporter.descriptors() - before).isLessThanOrEqualTo(64 + 1);
  }

  // An importer takes a closed connection for a dead exporter.
  @Test
  void everyImporterStaysConnected() {
    start(Flavour.CUDA);
    exporter.allocate(MIB, 1);
    byte[] token = exporter.export(0, 8);
    List<UnixSocket> importers = new ArrayList<>();

    for (int i = 0; i < 600; i++) {
      UnixSocket importer =
          closing(UnixSocket.connect(endpointOf(token), null, Duration.ofSeconds(30)));
      importer.send(token, UnixSocket.NO_DESCRIPTOR);
      assertThat(importer.receive(64, false).bytes().remaining()).isEqualTo(36);
      importers.add(importer);
    }

    assertThat(UnixSocket.awaitAny(importers, 0)).isEmpty();
    exporter.close();
    assertThat(UnixSocket.awaitAny(importers, 30_000)).isNotEmpty();
  }

  @ParameterizedTest
  @EnumSource
  void aDeadExportersMemoryIsReleasedUnasked(Flavour driver) throws InterruptedException {
    start(driver);
    exporter.allocate(MIB, 1);
    long mappings = driver.count("mappings");
    byte[] token = exporter.export(0, 8);
    firstByte(bridge.open(token));
    GpuImport inUse = bridge.openForKeys(token);
    GpuLease lease = inUse.acquire(RW);
    inUse.close();
    CountDownLatch stale = new CountDownLatch(2);
    bridge
        .ipcCache(driver.vendor)
        .addListener(
            event -> {
              if (event.kind() == CacheEvent.Kind.STALE) {
                stale.countDown();
              }
            });

    exporter.close();

    assertThat(stale.await(60, TimeUnit.SECONDS)).isTrue();
    assertThat(driver.count("mappings")).isEqualTo(mappings);
    assertThat(read(lease, 0, 1)).containsExactly(1);
    lease.close();
    assertThat(List.of(rig.liveRegions(), deviceDescriptors())).containsOnly(0L);
    assertFails(Reason.STALE_TOKEN, "has gone", () -> bridge.open(token));
    bridge.close();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().equals("mkey4j-gpu-imports"));
  }

  @ParameterizedTest
  @EnumSource
  void keysNeedNoCallToTheVendor(Flavour driver) {
    start(driver);
    exporter.allocate(4 * MIB, 1);
    long calls = driver.count("calls");

    try (GpuImport whole = bridge.openForKeys(exporter.export(MIB + 7, 100));
        GpuImport range = bridge.open(exporter.exportForKeys(3 * MIB - 1, 2));
        GpuLease lease = range.acquire(RW)) {
      assertThat(read(whole.acquire(RW), 99, 1)).containsExactly(2);
      assertThat(read(lease, 0, 2)).containsExactly(3, 4);
      assertFails(Reason.ACCESS_REFUSED, "", () -> read(lease, 2, 1));
      assertThat(read(bridge.register(range.address() + 1, 1, RW), 0, 1)).containsExactly(4);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> bridge.copyToHost(ByteBuffer.allocate(1), range.address()))
          .withMessageContaining("keys alone");
    }

    assertThat(driver.count("calls")).isEqualTo(calls);
    bridge.close();
    assertThat(deviceDescriptors()).isZero();
  }

  @Test
  void vmmMemoryIsSharedByItsPagesAndARemappedSegmentIsNotServed() {
    start(Flavour.CUDA);
    exporter.vmm(4, 1);
    byte[] across = exporter.exportForKeys(2 * MIB - 1, 2);
    assertThat(exporter.exportedBytes()).isEqualTo(8192);
    byte[] untouched = exporter.exportForKeys(0, 2 * MIB);
    assertThat(lastByte(across)).isEqualTo((byte) 3);
    assertThat(lastByte(untouched)).isEqualTo((byte) 2);
    long regions = rig.regionsCreated();
    lastByte(across);
    assertThat(rig.regionsCreated()).as("after a hit").isEqualTo(regions);

    exporter.remap(2 * MIB);

    assertThat(lastByte(exporter.exportForKeys(2 * MIB - 1, 2))).isZero();
    assertFails(Reason.STALE_TOKEN, "remapped", () -> bridge.open(across));
    assertThat(lastByte(untouched)).isEqualTo((byte) 2);
    assertThat(bridge.ipcCache(Vendor.CUDA).stats().regions()).isEqualTo(2);
  }

  @ParameterizedTest
  @EnumSource
  void aSharedFolderCrossesNetworkNamespaces(Flavour driver, @TempDir Path scratch)
      throws IOException {
    Path folder =
        Files.createDirectory(scratch.resolve("longer than a socket's address ".repeat(4).strip()));
    settings = settings.withStrict("gpu.socket_dir", folder.toString());
    open(driver);
    exporter =
        closing(
            new Exporting(
                driver.vendor,
                driver.library(),
                child ->
                    child
                        .env("MKEY4J_GPU_SOCKET_DIR", folder.toString())
                        .prefix("unshare", "--net")));
    exporter.allocate(MIB, 9);
    byte[] token = exporter.export(0, 8);

    assertThat(firstByte(bridge.open(token))).isEqualTo((byte) 9);
    settings = settings.with("gpu.socket_dir", "auto");
    assertFails(Reason.STALE_TOKEN, "gpu.socket_dir", () -> closing(secondBridge()).open(token));

    exporter.restart();
    assertThat(folder).isEmptyDirectory();
    byte[] orphan = exporter.export(0, 8);
    exporter.close();
    assertFails(Reason.STALE_TOKEN, "has gone", () -> bridge.open(orphan));
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void aMissingFolderIsNamed(@TempDir Path scratch) {
    settings = settings.withStrict("gpu.socket_dir", scratch.resolve("none").toString());
    open(Flavour.CUDA);
    long pointer = bridge.gpus(Vendor.CUDA).get(0).allocate(MIB).address();

    assertFails(Reason.UNAVAILABLE, "gpu.socket_dir", () -> bridge.export(pointer, 8));
  }

  @ParameterizedTest
  @CsvSource({"HIP6, 0", "HIP6, 1", "HIP5, 0"})
  void hipMemoryThatTheApplicationOpenedIsRefused(Flavour driver, long throughDmabuf) {
    start(driver);
    set("dmabuf_ipc", throughDmabuf);
    exporter.allocate(MIB, 1);
    Driver application = closing(Drivers.open(Vendor.HIP, driver.library(), false));
    long pointer =
        application.openHandle(1, Arrays.copyOfRange(exporter.export(0, 8), 96, 160), MIB, null);
    closing(() -> application.closeHandle(1, pointer));

    assertFails(Reason.UNSUPPORTED, "GpuBridge.open", () -> bridge.acquire(pointer, 8, RW));
    assertFails(Reason.UNSUPPORTED, "GpuBridge.open", () -> bridge.export(pointer, 8));
  }

  private void start(Flavour driver) {
    open(driver);
    exporter = closing(new Exporting(driver.vendor, driver.library()));
  }

  private GpuBridge secondBridge() {
    return GpuBridge.on(closing(KeyDomain.on(rig.newPd(), settings)));
  }

  private byte lastByte(byte[] token) {
    try (GpuImport imported = bridge.open(token);
        GpuLease lease = imported.acquire(RW)) {
      return read(lease, lease.length() - 1, 1)[0];
    }
  }

  private static UUID endpointOf(byte[] token) {
    return IpcToken.decode(token).endpoint();
  }

  private static long deviceDescriptors() {
    return Stream.of(new File("/proc/self/fd").listFiles())
        .filter(
            fd -> {
              try {
                return Files.readSymbolicLink(fd.toPath()).toString().contains("gpu-standin");
              } catch (IOException closedMeanwhile) {
                return false;
              }
            })
        .count();
  }
}
