package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.RdmaException.Reason;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class IpcTest extends OnStandIns {
  private Exporting exporter;

  @ParameterizedTest
  @EnumSource
  void fourViewsOfOneAllocationShareAMappingAndShowTheirOwnBytes(Flavour driver) {
    start(driver);
    exporter.allocate(4 * MIB, 1);
    long opens = driver.count("opens");
    List<GpuImport> views =
        IntStream.range(0, 4)
            .mapToObj(i -> bridge.open(exporter.export((long) i * MIB, MIB)))
            .toList();
    views.get(0).close();

    for (int i = 1; i < 4; i++) {
      try (GpuLease lease = views.get(i).acquire(RW)) {
        assertThat(read(lease, 0, MIB)).containsOnly(i + 1);
        assertFails(Reason.ACCESS_REFUSED, "", () -> read(lease, -1, 1));
        rig.peer().write(lease.rkey(), lease.iova() + 7, new byte[] {99});
        assertThat(read(lease.grant(6, 2, RW), 0, 2)).containsExactly(i + 1, 99);
      }
      assertThat(exporter.peek((long) i * MIB + 7)).isEqualTo((byte) 99);
      ByteBuffer seenByGpu = ByteBuffer.allocate(1);
      bridge.copyToHost(seenByGpu, views.get(i).address() + 7);
      assertThat(seenByGpu.get(0)).isEqualTo((byte) 99);
    }
    assertThat(driver.count("opens") - opens).isEqualTo(1);
    assertThat(events()).containsExactly("MISS", "INSERT", "HIT", "HIT", "HIT");
  }

  @ParameterizedTest
  @EnumSource
  void aHitCallsNeitherTheDriverNorTheCardNorTheExporter(Flavour driver) {
    start(driver);
    exporter.allocate(MIB, 5);
    byte[] token = exporter.export(4608, 100);
    firstByte(token);
    exporter.signal("STOP");
    List<Long> before = List.of(driver.count("calls"), rig.regionsCreated());

    assertThat(firstByte(token)).isEqualTo((byte) 5);

    assertThat(List.of(driver.count("calls"), rig.regionsCreated())).isEqualTo(before);
    try (GpuImport imported = bridge.open(token)) {
      exporter.close();
      assertFails(Reason.STALE_TOKEN, "has gone", imported::validate);
    }
    assertFails(Reason.STALE_TOKEN, "has gone", () -> bridge.open(token));
    bridge.flush();
    assertThat(rig.liveRegions()).isZero();
  }

  @ParameterizedTest
  @EnumSource
  void aReusedAddressGivesTheNewContentsAndNoDescriptorIsLeft(Flavour driver) {
    start(driver);
    long address = exporter.allocate(2 * MIB, 0);
    firstByte(exporter.export(0, 8));
    long closes = driver.count("closes");
    assertThat(exporter.allocate(4 * MIB, 7)).isEqualTo(address);
    assertThat(firstByte(exporter.export(3 * MIB, 8))).isEqualTo((byte) 10);
    assertThat(driver.count("closes") - closes).isEqualTo(1);
    // The exporter's notice races with the open.
    assertThat(events())
        .isSubsetOf("MISS", "INSERT", "STALE")
        .containsSubsequence("MISS", "INSERT", "MISS", "INSERT");
    assertThat(bridge.ipcCache(driver.vendor).stats().regions()).isEqualTo(1);

    exporter.closeExports();
    List<Long> descriptors = List.of(Exporting.ownDescriptors(), exporter.descriptors());
    long mappings = driver.count("mappings");
    for (int round = 0; round < 2000; round++) {
      exporter.allocate(8192, round);
      assertThat(firstByte(exporter.export(4608, 100))).isEqualTo((byte) round);
      exporter.closeExports();
      assertThat(driver.count("mappings")).isEqualTo(mappings);
    }
    // The connection and doorbell of the last entry may not be closed yet.
    assertThat(Exporting.ownDescriptors()).isLessThanOrEqualTo(descriptors.get(0) + 3);
    assertThat(exporter.descriptors()).isLessThanOrEqualTo(descriptors.get(1) + 3);
  }

  @ParameterizedTest
  @EnumSource
  void aMappingStaysUnderAKeyAndGoesWithTheLastOne(Flavour driver) {
    start(driver, "ipc_cache_size", "0");
    exporter.allocate(MIB, 3);
    long mappings = driver.count("mappings");
    GpuImport imported = bridge.open(exporter.export(0, MIB));
    GpuLease lease = imported.acquire(RW);
    Registration exact = bridge.register(imported.address() + 9, 9, RW);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> bridge.export(imported.address(), 8))
        .withMessageContaining("imported");
    imported.close();
    bridge.flush();
    assertThat(read(lease, 0, 1)).containsExactly(3);
    lease.close();
    assertThat(read(exact, 8, 1)).containsExactly(3);
    assertThat(driver.count("mappings")).isEqualTo(mappings + 1);

    exact.close();

    assertThat(driver.count("mappings")).isEqualTo(mappings);
    assertThat(events()).containsExactly("MISS", "INSERT", "EVICT");
  }

  @ParameterizedTest
  @EnumSource
  void onlyATokenThatWasIssuedAndStillHoldsOpens(Flavour driver) {
    start(driver);
    exporter.allocate(MIB, 1);
    byte[] token = exporter.export(0, 100);
    assertFails(Reason.STALE_TOKEN, "never issued", () -> bridge.open(changed(token, 40)));
    assertFails(Reason.STALE_TOKEN, "never issued", () -> bridge.open(changed(token, 95)));
    assertFails(Reason.NO_SUCH_DEVICE, "does not see", () -> bridge.open(changed(token, 9)));
    exporter.allocate(MIB, 2);
    assertFails(Reason.STALE_TOKEN, "freed", () -> bridge.open(token));
    byte[] withdrawn = exporter.export(0, 100);
    exporter.closeExports();
    assertFails(Reason.STALE_TOKEN, "closed that export", () -> bridge.open(withdrawn));
  }

  @Test
  void aLevelZeroTokenHoldsNoDescriptorNumber() throws IOException {
    start(Flavour.ZE);
    exporter.allocate(MIB, 6);
    // Every number that the exporter has open is some other file here.
    for (long i = exporter.descriptors(); i > 0; i--) {
      closing(Files.newInputStream(Path.of("/dev/null")));
    }
    byte[] token = exporter.export(0, 8);
    assertThat(Arrays.copyOfRange(token, 96, 160)).containsOnly(0);
    assertThat(firstByte(token)).isEqualTo((byte) 6);
  }

  @ParameterizedTest
  @EnumSource
  void openExportsAreNotEvictedAndOpenToTheOriginalPointer(Flavour driver) {
    open(driver, "ipc_cache_size", "2");
    Gpu gpu = bridge.gpus(driver.vendor).get(0);
    List<Long> evicted = new ArrayList<>();
    bridge
        .ipcCache(driver.vendor)
        .addListener(event -> event.cause().ifPresent(cause -> evicted.add(event.key())));
    long[] pointers = IntStream.range(0, 4).mapToLong(i -> gpu.allocate(MIB).address()).toArray();
    GpuExport kept = bridge.export(pointers[0] + 5, 10);
    for (int i : new int[] {1, 2, 3}) {
      bridge.export(pointers[i], 10).close();
    }
    bridge.ipcCache(driver.vendor).whenDelivered().join();
    assertThat(evicted).containsExactly(pointers[1], pointers[2]);

    GpuImport own = bridge.open(kept.token());
    assertThat(own.address()).isEqualTo(pointers[0] + 5);
    byte[] content = fill(own.address(), 10, 1);
    assertThat(read(own.acquire(RW), 0, 10)).isEqualTo(content);
    bridge.close();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().equals("mkey4j-gpu-exports"));
    assertThatIllegalStateException().isThrownBy(own::address);
  }

  @Test
  void anotherUserGetsNoAnswer() {
    open(Flavour.CUDA);
    byte[] token =
        bridge.export(bridge.gpus(Vendor.CUDA).get(0).allocate(MIB).address(), 8).token();
    // The capability only lets the other user read this build's class path.
    ProcessResult result =
        ChildJvm.of(Opening.class, HexFormat.of().formatHex(token))
            .prefix(
                "setpriv",
                "--reuid=65534",
                "--inh-caps=+dac_override",
                "--ambient-caps=+dac_override")
            .run();
    assertThat(result.stderr()).contains("runs as another user");
  }

  static final class Opening {
    public static void main(String[] arguments) {
      GpuBridge.on(
              KeyDomain.on(
                  SimulatedDevice.builder().build().protectionDomain(), Settings.defaults()))
          .open(HexFormat.of().parseHex(arguments[0]));
    }
  }

  private void start(Flavour driver, String... settings) {
    open(driver, settings);
    exporter = closing(new Exporting(driver.vendor, driver.library()));
    listenTo(bridge.ipcCache(driver.vendor));
  }

  private byte firstByte(byte[] token) {
    return firstByte(bridge.open(token));
  }

  private static byte[] changed(byte[] token, int index) {
    byte[] copy = token.clone();
    copy[index] ^= 1;
    return copy;
  }
}
