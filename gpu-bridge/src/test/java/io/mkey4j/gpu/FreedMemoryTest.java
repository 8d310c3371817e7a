package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Idle entries let freed memory go, and keep little alive meanwhile. The share is 327 MiB. */
class FreedMemoryTest extends OnStandIns {
  private Driver application;

  @ParameterizedTest
  @EnumSource
  void aFreeEndsIdleKeysAndExportsAndNoOthers(Flavour driver) throws InterruptedException {
    start(driver);
    long kept = allocate(0, MIB);
    long freed = application.allocate(0, MIB);
    for (long pointer : new long[] {kept, freed, freed}) {
      use(bridge, pointer);
      bridge.export(pointer, 8).close();
      bridge.exportForKeys(pointer, 8).close();
    }
    CountDownLatch stale = stale(3, bridge.keyCache(), handles());
    application.free(0, freed);
    stale.await();
    assertThat(rig.liveRegions()).isEqualTo(1);
    assertThat(handles().stats().regions()).isEqualTo(2);
  }

  @Test
  void aRemappedSegmentIsLetGo() throws InterruptedException {
    start(Flavour.CUDA);
    long base = vmm(MIB, 3);
    bridge.acquire(base, 3 * MIB, RW).close();
    CountDownLatch stale = stale(1, bridge.keyCache());
    flavour.call("vmm_remap", base + 2 * MIB);
    stale.await();
    assertThat(rig.liveRegions()).isZero();
  }

  @ParameterizedTest
  @CsvSource({"CUDA, true", "CUDA, false", "HIP6, true", "ZE, false"})
  void anImporterLetsGoOfWhatItsExporterHasFreed(Flavour driver, boolean exportsClosed)
      throws InterruptedException {
    Exporting exporter = startExporter(driver);
    long mappings = driver.count("mappings");
    exporter.allocateUntouched(MIB);
    firstByte(bridge.openForKeys(exporter.export(0, 8)));
    exporter.allocateUntouched(MIB);
    byte[] token = exporter.export(0, 8);
    firstByte(bridge.open(token));
    firstByte(bridge.openForKeys(token));
    firstByte(bridge.open(exporter.exportForKeys(0, 8)));
    if (exportsClosed) {
      exporter.closeExports();
    }
    CountDownLatch stale = stale(3, handles());
    exporter.free();
    stale.await();
    assertThat(driver.count("mappings")).isEqualTo(mappings);
    assertThat(List.of(rig.liveRegions(), handles().stats().regions())).containsOnly(1L);
    assertFails(Reason.STALE_TOKEN, "exporter", () -> bridge.open(token));
  }

  @ParameterizedTest
  @EnumSource
  void anAllocationBeyondTheShareIsNotKeptAndPushesNothingOut(Flavour driver) {
    start(driver);
    use(bridge, allocate(0, 320 * MIB));
    long large = allocate(0, 330 * MIB);
    try (GpuLease first = bridge.acquire(large, 8, RW)) {
      use(bridge, large);
      use(bridge, large);
      assertThat(rig.liveRegions()).isEqualTo(2);
    }
    bridge.export(large, 8).close();
    bridge.exportForKeys(large, 8).close();
    assertThat(rig.liveRegions()).isEqualTo(1);
    assertThat(handles().stats().regions()).isZero();
  }

  @Test
  void allCachesAndBridgesHaveOneShareOfEachGpuAndCountAnAllocationOnce() {
    start(Flavour.CUDA);
    GpuBridge second = GpuBridge.on(closing(KeyDomain.on(rig.newPd(), settings)));
    long oldest = allocate(0, 150 * MIB);
    use(bridge, oldest);
    use(bridge, oldest + MIB);
    use(second, oldest);
    bridge.export(oldest, 8).close();
    use(bridge, allocate(0, 150 * MIB));
    use(bridge, allocate(1, 300 * MIB));
    assertThat(regions(bridge.keyCache(), second.keyCache(), handles()))
        .containsExactly(4L, 1L, 1L);
    use(second, allocate(0, 150 * MIB));
    assertThat(regions(bridge.keyCache(), second.keyCache(), handles()))
        .containsExactly(2L, 1L, 0L);
  }

  @Test
  void aKeyInUseOutlastsTheShareAndCountsAgainWhenIdle() {
    start(Flavour.CUDA);
    long first = allocate(0, 200 * MIB);
    use(bridge, first);
    use(bridge, first);
    try (GpuLease open = bridge.acquire(first, 8, RW)) {
      long other = allocate(0, 200 * MIB);
      use(bridge, other);
      use(bridge, other);
      use(bridge, other);
      assertThat(read(open, 0, 1)).hasSize(1);
    }
    assertThat(bridge.keyCache().stats().regions()).isEqualTo(1);
  }

  @Test
  void attachmentsAndBuffersStayHotWithNoShare() {
    settings = settings.withStrict("gpu.idle_percent", "0");
    start(Flavour.CUDA);
    use(bridge, allocate(0, MIB));
    assertThat(rig.liveRegions()).isZero();
    use(bridge, bridge.gpus(Vendor.CUDA).get(0).allocate(MIB).address());
    long pool = allocate(0, MIB);
    try (RegistrationCache.Attachment attached = bridge.attach(pool, MIB, Access.REMOTE_READ)) {
      use(bridge, pool);
      bridge.export(pool, 8).close();
      assertThat(regions(bridge.keyCache(), handles())).containsExactly(2L, 1L);
    }
    assertThat(regions(bridge.keyCache(), handles())).containsExactly(1L, 0L);
  }

  @Test
  void anImporterCountsTheWholeAllocationUnlessItsExporterHasAttachedIt()
      throws InterruptedException {
    Exporting exporter = startExporter(Flavour.CUDA);
    exporter.allocateUntouched(330 * MIB);
    firstByte(bridge.open(exporter.export(0, 8)));
    firstByte(bridge.open(exporter.exportForKeys(0, 8)));
    assertThat(List.of(rig.liveRegions(), handles().stats().regions())).containsOnly(0L);
    exporter.closeExports();
    exporter.attach(4096);
    byte[] token = exporter.exportForKeys(0, 16);
    firstByte(bridge.open(token));
    assertThat(rig.liveRegions()).isEqualTo(1);
    CountDownLatch stale = stale(1, handles());
    exporter.attach(0);
    stale.await();
    // The export is still open, but its exporter would tell of no free.
    firstByte(bridge.open(token));
    assertThat(rig.liveRegions()).isZero();
  }

  private void start(Flavour driver) {
    open(driver);
    application = closing(Drivers.open(driver.vendor, driver.library(), false));
  }

  private Exporting startExporter(Flavour driver) {
    open(driver);
    return closing(new Exporting(driver.vendor, driver.library()));
  }

  private long allocate(int device, long size) {
    long pointer = application.allocate(device, size);
    closing(() -> application.free(device, pointer));
    return pointer;
  }

  private ObservableCache handles() {
    return bridge.ipcCache(flavour.vendor);
  }

  private static void use(GpuBridge through, long pointer) {
    through.acquire(pointer, 8, RW).close();
  }

  private static List<Long> regions(ObservableCache... caches) {
    return Stream.of(caches).map(cache -> cache.stats().regions()).toList();
  }

  private static CountDownLatch stale(int count, ObservableCache... caches) {
    CountDownLatch latch = new CountDownLatch(count);
    for (ObservableCache cache : caches) {
      cache.addListener(
          event -> {
            if (event.kind() == CacheEvent.Kind.STALE) {
              latch.countDown();
            }
          });
    }
    return latch;
  }
}
