package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeySlots;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Request;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Chunks, attachments and a request's options. */
class LargePoolTest extends OnStandIns {
  LargePoolTest() {
    settings =
        settings.with("ksm.threshold", "2m").with("ksm.chunk_size", "1m").with("ksm.threads", "3");
  }

  @ParameterizedTest
  @EnumSource
  void aPoolIsChunkedUnderOneKeyAllOrNothing(Flavour driver) {
    open(driver);
    long base = allocate(5 * MIB);
    byte[] content = fill(base, 5 * MIB, 1);
    List<String> descriptors = Exporting.ownTargets();

    rig.set("FAIL_ERRNO", 5);
    rig.set("FAIL_REG_MR", 3);
    assertThatThrownBy(() -> bridge.register(base + 7, 5 * MIB - 9, RW))
        .hasMessageContaining("errno 5");
    assertThat(rig.liveRegions()).isZero();

    Registration pool = bridge.register(base + 7, 5 * MIB - 9, RW);
    assertThat(pool.plan().chunks()).hasSize(5);
    assertThat(pool.plan().time(Phase.FAULT)).isZero();
    assertThat(
            Arrays.mismatch(
                read(pool, 0, 5 * MIB - 9), Arrays.copyOfRange(content, 7, 5 * MIB - 2)))
        .isEqualTo(-1);
    assertFails(Reason.ACCESS_REFUSED, "", () -> read(pool, -1, 1));
    // Level Zero's driver keeps one.
    assertThat(Exporting.ownTargets())
        .as("before: %s", descriptors)
        .hasSize(descriptors.size() + (driver == Flavour.ZE ? 1 : 0));

    rig.set("FAIL_CREATE_MKEY", 1);
    Registration whole = bridge.register(base, 5 * MIB, RW);
    assertThat(whole.plan().explain()).contains("fell back to one memory region");
    assertThat(read(whole, 4 * MIB, 1)).containsExactly(content[4 * MIB]);
  }

  @ParameterizedTest
  @EnumSource
  void importedMemoryIsChunkedToo(Flavour driver) {
    open(driver);
    Exporting exporter = closing(new Exporting(driver.vendor, driver.library()));
    exporter.allocate(4 * MIB, 1);
    GpuImport imported = bridge.open(exporter.exportForKeys(9, 4 * MIB - 9));

    Registration pool = bridge.register(imported.address(), imported.length(), RW);

    assertThat(pool.plan().chunks()).hasSizeGreaterThan(3);
    assertThat(read(pool, 3 * MIB - 10, 2)).containsExactly(3, 4);
  }

  @Test
  void onlyTheRangesPagesTakeBar1() {
    open(Flavour.CUDA);
    long base = allocate(4L << 30);
    set("bar1_bytes", MIB);
    byte[] content = fill(base + (4L << 30) - 4096, 4096, 1);
    long exported = flavour.count("exported_bytes");

    assertThat(read(bridge.acquire(base + (4L << 30) - 4096, 4096, RW), 0, 4096))
        .isEqualTo(content);
    assertThat(flavour.count("exported_bytes") - exported).isEqualTo(4096);
  }

  @ParameterizedTest
  @EnumSource
  void aDomainsSlotsHoldGpuAndHostMemoryAndCallNoVendorOnAnAttachedRange(Flavour driver) {
    open(driver);
    long attached = allocate(MIB);
    long other = allocate(MIB);
    closing(bridge.attach(attached, MIB, RW));
    try (KeySlots slots = domain.cache().slots(3, Access.LOCAL_READ);
        GpuLease lease = bridge.acquire(attached, 8, Access.LOCAL_READ)) {
      slots.acquire(0, other, 8);
      slots.acquire(1, ByteBuffer.allocateDirect(8));
      long calls = driver.count("calls");
      long hits = bridge.keyCache().stats().hits();
      for (int send = 0; send < 5; send++) {
        slots.release(2);
        assertThat(slots.acquire(2, attached + send, 8)).isEqualTo(lease.lkey());
      }
      assertThat(driver.count("calls")).isEqualTo(calls);
      assertThat(bridge.keyCache().stats().hits()).isEqualTo(hits + 5);
      bridge.flush();
      assertThat(rig.liveRegions()).isEqualTo(3);
    }
    assertThat(rig.liveRegions()).isEqualTo(1);
  }

  @ParameterizedTest
  @EnumSource
  void aHitOnAnAttachedPoolCallsNoVendorWhateverTheLimits(Flavour driver) {
    settings = settings.with("cache.max_bytes", "1m");
    open(driver);
    long base = driver == Flavour.CUDA ? vmm(4096, 2048) : allocate(8 * MIB);
    byte[] content = fill(base, 8 * MIB, 1);
    RegistrationCache.Attachment attached = bridge.attach(base, 8 * MIB, RW);
    try (GpuLease first = bridge.acquire(base, 4096, Access.REMOTE_READ)) {
      // The first key runs the trial, which has regions of its own.
      first.remote();
    }
    List<Long> before = List.of(driver.count("calls"), rig.regionsCreated());

    for (int round = 0; round < 3; round++) {
      try (GpuLease all = bridge.acquire(base, 8 * MIB, RW);
          GpuLease readOnly = bridge.acquire(base, 8, Access.REMOTE_READ)) {
        assertThat(read(all, 8 * MIB - 1, 1)).containsExactly(content[8 * MIB - 1]);
        assertThat(read(readOnly, 0, 1)).containsExactly(content[0]);
      }
    }

    assertThat(List.of(driver.count("calls"), rig.regionsCreated())).isEqualTo(before);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> bridge.attach(base + 5, 1, RW))
        .withMessageContaining("overlap");
    GpuLease open = bridge.acquire(base, 8, RW);
    attached.close();
    assertThatIllegalStateException().isThrownBy(open::lkey);
    assertThat(rig.liveRegions()).isZero();
  }

  @Test
  void afterItsAttachmentARemappedSegmentGetsANewKey() {
    open(Flavour.CUDA);
    long base = vmm(MIB, 3);
    bridge.copyToGpu(base + MIB, ByteBuffer.wrap(new byte[] {5}));
    bridge.attach(base, 3 * MIB, RW).close();
    bridge.acquire(base, 3 * MIB, RW).close();

    flavour.call("vmm_remap", base + MIB);

    assertThat(read(bridge.acquire(base, 3 * MIB, RW), MIB, 1)).containsExactly(0);
  }

  @Test
  void freeingABufferEndsItsAttachment() {
    open(Flavour.CUDA);
    GpuBuffer buffer = bridge.gpus(Vendor.CUDA).get(0).allocate(MIB);
    long address = buffer.address();
    bridge.attach(address, MIB, RW);

    buffer.close();

    assertThat(rig.liveRegions()).isZero();
    assertFails(Reason.BAD_ADDRESS, "not device memory", () -> bridge.acquire(address, 8, RW));
  }

  @ParameterizedTest
  @EnumSource
  void aRequestsOptionsSeveralCardsAndGatherWork(Flavour driver) {
    open(driver);
    long base = allocate(3 * MIB);
    byte[] content = fill(base, 3 * MIB, 1);
    Set<Phase> phases = ConcurrentHashMap.newKeySet();
    Request request =
        Request.of(base, 3 * MIB, RW)
            .iova(1L << 40)
            .reason("weights")
            .relaxedOrdering(true)
            .progress((phase, done, total) -> phases.add(phase));

    Registration pool = bridge.registerAsync(request).result().join();
    assertThat(rig.peer().read(pool.rkey(), (1L << 40) + MIB, 1)).containsExactly(content[MIB]);
    assertThat(pool.toString()).contains("weights");
    assertThat(phases).containsOnly(Phase.PIN, Phase.KEY);
    Grant grant =
        bridge.register(Request.of(base, MIB, Access.LOCAL_WRITE).grantOnly(RW)).grant(5, 1, RW);
    assertThat(read(grant, 0, 1)).containsExactly(content[5]);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> bridge.register(Request.of(base, 8, RW).onDemand(true)))
        .withMessageContaining("host memory");

    assertThatIllegalArgumentException()
        .isThrownBy(() -> bridge.register(Request.ofDmabuf(0, 0, 8, RW)))
        .withMessageContaining("KeyDomain.register");
    OwnedMemory header = domain.allocate(1, RW);
    Grant message =
        domain.gather(
            List.of(
                Piece.of(header),
                Piece.of(pool, 9, 1),
                Piece.of(bridge.acquire(base + 77, 1, RW), 0, 1)),
            RW,
            0);
    assertThat(read(message, 0, 3)).containsExactly(0, content[9], content[77]);

    KeyDomain other = closing(KeyDomain.on(rig.newPd(), settings));
    List<Registration> both = bridge.registerOnAll(List.of(domain, other), request).list();
    assertThat(both)
        .extracting(key -> read(key, 2 * MIB, 1)[0])
        .containsExactly(content[2 * MIB], content[2 * MIB]);
    bridge.close();
    assertThat(other.stats().regions()).isZero();
  }

  @Test
  void beyondTheLargestRegionWithoutKsmTheAdviceWorks() {
    open(Flavour.CUDA);
    long base = allocate(3 * MIB);
    byte[] content = fill(base, 3 * MIB, 1);
    rig.set("MAX_MR_SIZE", MIB);
    GpuBridge plain =
        GpuBridge.on(closing(KeyDomain.on(rig.newPd(), settings.with("mlx5.devx", "no"))));

    assertFails(
        Reason.TOO_LARGE, "GpuBridge.registerSegments", () -> plain.register(base, 3 * MIB, RW));
    assertThat(plain.registerSegments(Request.of(base, 3 * MIB, RW)).list())
        .extracting(key -> read(key, 0, 1)[0])
        .containsExactly(content[0], content[MIB], content[2 * MIB]);
  }

  private long allocate(long length) {
    return bridge.gpus(flavour.vendor).get(1).allocate(length).address();
  }
}
