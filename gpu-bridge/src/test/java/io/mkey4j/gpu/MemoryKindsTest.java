package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.Registration;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.RdmaException.Reason;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Memory that the application allocates in other ways, and what kernels see of a peer's writes. */
class MemoryKindsTest extends OnStandIns {
  @ParameterizedTest
  @EnumSource
  void managedMemoryIsCopiedButHasNoKeys(Flavour driver) {
    open(driver);
    Driver application = closing(Drivers.open(driver.vendor, driver.library(), false));
    driver.call("make_current", 0);
    long managed = driver.standin.allocateManaged(4096);
    driver.call("make_current", -1);
    closing(() -> application.free(0, managed));

    byte[] content = fill(managed, 8, 1);
    ByteBuffer back = ByteBuffer.allocate(8);
    bridge.copyToHost(back, managed);

    assertThat(back.flip()).isEqualTo(ByteBuffer.wrap(content));
    assertThat(bridge.find(managed)).isEmpty();
    assertFails(Reason.UNSUPPORTED, "migrates", () -> bridge.acquire(managed, 8, RW));
    assertFails(Reason.UNSUPPORTED, "migrates", () -> bridge.register(managed, 8, RW));
    assertFails(Reason.UNSUPPORTED, "migrates", () -> bridge.export(managed, 8));
  }

  @Test
  void levelZeroMemoryFromElsewhereIsRefusedUnlessVouchedFor() {
    open(Flavour.ZE);
    long pointer = foreignLevelZero();
    fill(pointer, 8, 1);

    assertFails(
        Reason.UNSUPPORTED,
        "ze_external_memory_export_desc_t",
        () -> bridge.acquire(pointer, 8, RW));
    assertFails(
        Reason.UNSUPPORTED, "gpu.ze.uncompressed=yes", () -> bridge.exportForKeys(pointer, 8));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void vouchingIsBelievedAndIsRightOnlyForUncompressedMemory(boolean uncompressed) {
    open(Flavour.ZE, "uncompressed", "yes");
    set("no_compression", uncompressed ? 1 : 0);
    long pointer = foreignLevelZero();
    byte[] content = fill(pointer, 8, 1);

    try (Registration key = bridge.register(pointer, 8, RW)) {
      assertThat(Arrays.equals(read(key, 0, 8), content)).isEqualTo(uncompressed);
    }
  }

  @Test
  void virtualMemoryIsRefusedUntilTheStartUpStepWhichAloneChangesTheContextsFlags() {
    open(Flavour.CUDA);
    long base = vmm(MIB, 2);
    flavour.standin.clearContextFlags();
    long changes = flavour.count("flag_changes");
    set("context_busy", 1);

    assertFails(Reason.UNSUPPORTED, "Gpu.prepareForRdma", () -> bridge.acquire(base, 2 * MIB, RW));
    assertFails(
        Reason.UNSUPPORTED, "gpu.cuda.synchronized=yes", () -> bridge.register(base + MIB, 8, RW));
    assertFails(Reason.UNSUPPORTED, "Gpu.prepareForRdma", () -> bridge.exportForKeys(base, 8));
    assertThat(flavour.count("flag_changes")).isEqualTo(changes);

    set("context_busy", 0);
    bridge.gpus(Vendor.CUDA).get(0).prepareForRdma();
    assertThat(flavour.standin.isSynchronous(base)).isTrue();
    bridge.acquire(base, 2 * MIB, RW).close();
  }

  @Test
  void virtualMemoryThatIsVouchedForNeedsNoStartUpStepAndOurOwnCopiesWait() {
    open(Flavour.CUDA, "synchronized", "yes");
    long base = vmm(MIB, 2);
    flavour.standin.clearContextFlags();
    try (Registration key = bridge.register(base, 8, RW)) {
      byte[] content = fill(base, 8, 1);
      assertThat(read(key, 0, 8)).isEqualTo(content);
    }
    assertThat(flavour.standin.isSynchronous(base)).isFalse();
  }

  @Test
  void aDmabufThatOneExportCouldNotHaveIsMadeForTheNext() {
    open(Flavour.CUDA);
    long pointer = bridge.gpus(Vendor.CUDA).get(0).allocate(MIB).address();
    long before = flavour.count("dmabuf_exports");
    set("no_dmabuf", 1);
    try (LogCapture log = LogCapture.of("io.mkey4j.gpu", org.slf4j.event.Level.WARN)) {
      bridge.export(pointer, 8).close();
      bridge.export(pointer, 8).close();
      assertThat(log.lines()).singleElement().asString().contains("GPU access alone");
    }
    set("no_dmabuf", 0);
    bridge.export(pointer, 8).close();
    bridge.export(pointer, 8).close();
    assertThat(flavour.count("dmabuf_exports") - before).isEqualTo(1);
  }

  @Test
  void refusalsNameTheAllocatorOrTheRightCall() {
    open(Flavour.CUDA);
    long virtual = vmm(MIB, 2);
    long pooled = flavour.call("pooled", (long) MIB);
    closing(() -> flavour.call("vmm_free", pooled));

    assertFails(Reason.UNSUPPORTED, "no IPC handle", () -> bridge.export(virtual, 8));
    assertFails(Reason.UNSUPPORTED, "exportForKeys", () -> bridge.export(virtual, 2 * MIB));
    assertFails(Reason.UNSUPPORTED, "cudaMallocAsync", () -> bridge.register(pooled, 8, RW));
    assertFails(Reason.BAD_ADDRESS, "GpuBridge", () -> domain.register(virtual, 8, RW));
  }

  @ParameterizedTest
  @CsvSource({"0, 0, 1", "100, 42, 0"})
  void aRunningKernelSeesAPeersWriteAfterTheFlush(long ordering, long before, long flushes) {
    open(Flavour.CUDA);
    set("write_ordering", ordering);
    Gpu gpu = bridge.gpus(Vendor.CUDA).get(1);
    GpuLease lease = bridge.acquire(gpu.allocate(MIB).address(), 8, RW);
    flavour.call("kernel_start", lease.iova());
    long earlier = flavour.count("flushes");

    rig.peer().write(lease.rkey(), lease.iova(), new byte[] {42});
    assertThat(flavour.call("kernel_read")).isEqualTo(before);
    gpu.flushRemoteWrites();

    assertThat(flavour.call("kernel_read")).isEqualTo(42);
    assertThat(flavour.count("flushes") - earlier).isEqualTo(flushes);
  }

  @ParameterizedTest
  @EnumSource
  void whereTheDriverCannotFlushTheReadBackIsNamed(Flavour driver) {
    open(driver);
    set("no_flush", 1);

    assertFails(
        Reason.UNSUPPORTED, "read a byte", bridge.gpus(driver.vendor).get(0)::flushRemoteWrites);
  }

  private long foreignLevelZero() {
    Driver application = closing(Drivers.open(Vendor.ZE, flavour.library(), false));
    long pointer = flavour.standin.allocateWithoutExportDescriptor(MIB);
    closing(() -> application.free(0, pointer));
    return pointer;
  }
}
