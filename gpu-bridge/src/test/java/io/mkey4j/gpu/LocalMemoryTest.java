package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class LocalMemoryTest extends OnStandIns {
  @ParameterizedTest
  @EnumSource
  void closingABufferEndsEveryKeyWithinIt(Flavour driver) {
    open(driver);
    GpuBuffer buffer = bridge.gpus(driver.vendor).get(0).allocate(MIB);
    List<MemoryKey> keys =
        List.of(bridge.acquire(buffer.address(), 8, RW), bridge.register(buffer.address(), 8, RW));
    keys.forEach(MemoryKey::remote);

    buffer.close();

    keys.forEach(key -> assertThatIllegalStateException().isThrownBy(key::lkey));
    assertThat(rig.liveRegions()).isZero();
  }

  @ParameterizedTest
  @EnumSource
  void aLeaseAndItsKeyComeAndGoWithoutAWait(Flavour driver) {
    open(driver);
    long base = allocate(MIB);
    GpuLease lease = bridge.acquireAsync(base, 100, RW).join();
    assertThat(lease.remoteAsync().join().length()).isEqualTo(100);
    lease.closeAsync().join();
    assertThatIllegalStateException().isThrownBy(lease::lkey);
    assertThatThrownBy(bridge.acquireAsync(base, 64L * MIB, RW)::join)
        .hasCauseInstanceOf(RdmaException.class);

    try (RegistrationCache.Attachment unused = bridge.attach(base, MIB, RW)) {
      bridge.acquire(base, 100, RW).close();
      bridge.acquire(base, 100, RW).close();
      CompletableFuture<GpuLease> hit = bridge.acquireAsync(base, 100, RW);
      assertThat(hit).isCompleted();
      hit.join().close();
    }
  }

  @ParameterizedTest
  @EnumSource
  void anInteriorPointerReachesItsBytesAndNoOthers(Flavour driver) {
    open(driver);
    long base = allocate(5 * MIB);
    byte[] content = fill(base, 5 * MIB, 1);
    assertThat(bridge.find(base + 4608))
        .get()
        .extracting(GpuAllocation::address, GpuAllocation::length, found -> found.gpu().ordinal())
        .containsExactly(base, 5L * MIB, 1);

    try (LogCapture log = LogCapture.of("io.mkey4j.keys", org.slf4j.event.Level.TRACE);
        Registration exact = bridge.register(base + 4608, 100, RW);
        GpuLease lease = bridge.acquire(base + 3, 4 * MIB, RW)) {
      Grant grant = lease.grant(4605, 100, Access.REMOTE_READ);
      for (MemoryKey key : List.of(exact, grant, exact.grant(0, 100, RW))) {
        assertThat(read(key, 0, 100)).isEqualTo(Arrays.copyOfRange(content, 4608, 4708));
        assertFails(Reason.ACCESS_REFUSED, "", () -> read(key, -1, 1));
        assertFails(Reason.ACCESS_REFUSED, "", () -> read(key, 100, 1));
      }
      rig.peer().write(lease.rkey(), lease.iova() + 4 * MIB - 1, new byte[] {42});
      ByteBuffer all = ByteBuffer.allocate(5 * MIB);
      bridge.copyToHost(all, base);
      content[4 * MIB + 2] = 42;
      assertThat(all.flip()).isEqualTo(ByteBuffer.wrap(content));
      assertThat(log.lines())
          .anyMatch(line -> line.contains("reason=gpu "))
          .anyMatch(line -> line.contains("reason=gpu-cache "));
      lease.close();
      assertThatIllegalStateException().isThrownBy(grant::rkey);
    }
  }

  @Test
  void aRangeAcrossTwoSegmentsIsOneKey() {
    open(Flavour.CUDA);
    long base = vmm(2L * MIB, 2);
    byte[] content = fill(base, 2 * MIB, 1);
    byte[] second = fill(base + 2 * MIB, 2 * MIB, 2);
    try (GpuLease lease = bridge.acquire(base + 4608, 3 * MIB, RW)) {
      assertThat(read(lease, 2 * MIB - 4609, 2)).containsExactly(content[2 * MIB - 1], second[0]);
      assertThat(read(lease, 3 * MIB - 1, 1)).containsExactly(second[MIB + 4607]);
    }
    bridge.flush();
  }

  @ParameterizedTest
  @EnumSource
  void memoryAllocatedAgainAtTheSameAddressNeverGetsTheOldKey(Flavour driver) {
    open(driver);
    listenTo(bridge.keyCache());
    Driver application = closing(Drivers.open(driver.vendor, driver.library(), false));
    Set<Long> addresses = new HashSet<>();
    for (int round = 0; round < 2; round++) {
      long pointer = application.allocate(0, MIB);
      addresses.add(pointer);
      byte[] content = fill(pointer, 64, round);
      for (int use = 0; use < 2; use++) {
        try (GpuLease lease = bridge.acquire(pointer, 64, RW)) {
          assertThat(read(lease, 0, 64)).isEqualTo(content);
        }
      }
      application.free(0, pointer);
    }
    assertThat(addresses).hasSize(1);
    assertThat(events()).containsExactly("MISS", "INSERT", "HIT", "STALE", "MISS", "INSERT", "HIT");
  }

  @ParameterizedTest
  @EnumSource
  void anyThreadMayRegisterOrCloseAndKeepsItsContext(Flavour driver) {
    open(driver);
    long pointer = allocate(MIB);
    Registration key = onFreshThread(-1, () -> bridge.register(pointer, MIB, RW));
    assertThat(read(key, 0, 1)).hasSize(1);
    onFreshThread(
            0,
            () -> {
              key.close();
              return bridge.acquire(pointer, 8, RW);
            })
        .close();
  }

  @ParameterizedTest
  @EnumSource
  void twoThousandCyclesLeaveNoDescriptor(Flavour driver) {
    open(driver);
    Runnable cycle =
        () -> {
          try (GpuBuffer buffer = bridge.gpus(driver.vendor).get(0).allocate(8192);
              GpuExport export = bridge.export(buffer.address(), 100)) {
            bridge.acquire(buffer.address() + 4608, 100, RW).close();
          }
        };
    cycle.run();
    long before = Exporting.ownDescriptors();
    IntStream.range(0, 2000).forEach(i -> cycle.run());
    assertThat(Exporting.ownDescriptors()).isEqualTo(before);
  }

  @ParameterizedTest
  @EnumSource
  void whatCannotBeRegisteredIsNamed(Flavour driver) {
    open(driver);
    long pointer = allocate(MIB);
    assertFails(Reason.BAD_ADDRESS, "past the end", () -> bridge.acquire(pointer + 1, MIB, RW));
    assertFails(
        Reason.BAD_ADDRESS,
        "not device memory",
        () -> bridge.acquire(closing(Mapping.anonymous(4096)).address(), 8, RW));
    assertFails(
        Reason.UNAVAILABLE,
        "enable is no",
        () -> bridge.gpus(driver == Flavour.ZE ? Vendor.CUDA : Vendor.ZE));
    set("no_dmabuf", 1);
    assertFails(
        Reason.UNSUPPORTED, "Peer memory: no module", () -> bridge.register(pointer, MIB, RW));
  }

  @ParameterizedTest
  @EnumSource
  void copiesUseAPrivateStreamWhenAsked(Flavour driver) {
    open(driver, "memcpy_async", "yes");
    long pointer = allocate(64);
    long before = driver.count("async_copies");
    byte[] content = fill(pointer, 64, 3);
    ByteBuffer back = ByteBuffer.allocateDirect(64);
    bridge.copyToHost(back, pointer);
    assertThat(back.flip()).isEqualTo(ByteBuffer.wrap(content));
    assertThat(driver.count("async_copies") - before).isEqualTo(2);
  }

  private long allocate(long length) {
    return bridge.gpus(flavour.vendor).get(1).allocate(length).address();
  }

  private <T> T onFreshThread(int device, Supplier<T> work) {
    return CompletableFuture.supplyAsync(
            () -> {
              flavour.call("make_current", device);
              long context = flavour.call("current");
              T result = work.get();
              assertThat(flavour.call("current")).isEqualTo(context);
              return result;
            },
            task -> new Thread(task).start())
        .join();
  }
}
