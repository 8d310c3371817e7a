package io.mkey4j.sim;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.Mr;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RegionTest extends Fixture {
  @Test
  void badArgumentsGiveEinval() {
    use(SimulatedDevice.builder().maxMrSize(MIB).atomics(false).onDemandPaging(false));
    assertErrno(EINVAL, () -> pd.register(base, 8, base + 1, 0));
    assertErrno(EINVAL, () -> pd.register(-PAGE, 2L * PAGE, 0, 0));
    for (long length : new long[] {0, -1, MIB + 1}) {
      assertErrno(EINVAL, () -> register(0, length, 0));
    }
    for (int flags : new int[] {2, 8, 9, 0x40, 0x8000}) {
      assertErrno(EINVAL, () -> register(0, 8, flags));
    }
    register(0, MIB, 7 | VerbsAbi.ACCESS_RELAXED_ORDERING);
    assertThat(device.regionsCreated()).isOne();
  }

  @Test
  void aDeviceWithoutChosenIovasTakesOnlyTheAddress() {
    pd.register(base, 8, base + PAGE, 0);
    use(SimulatedDevice.builder().chosenIova(false));
    assertErrno(EOPNOTSUPP, () -> pd.register(base, 8, base + PAGE, 0));
    register(0, 8, 0);
    assertThat(device.regionsCreated()).isOne();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void missingOrProtectedPagesGiveEfaultAndNoCharge(boolean fault) {
    use(SimulatedDevice.builder().faultPages(fault));
    protect(PAGE, PROT_READ);
    protect(2L * PAGE, PROT_NONE);
    assertErrno(EFAULT, () -> register(0, PAGE + 1, 1));
    assertErrno(EFAULT, () -> register(0, 2L * PAGE + 1, 0));
    assertErrno(EFAULT, () -> pd.register(PAGE, 8, 0, 0));
    assertThat(device.pinnedBytes()).isZero();
    register(0, 2L * PAGE, 4);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void pagesAreFaultedInUnlessSwitchedOff(boolean fault) {
    use(SimulatedDevice.builder().faultPages(fault));
    register(0, 4 * MIB, ALL);
    assertThat(Libc.isResident(base + 4 * MIB - 1)).isEqualTo(fault);
  }

  @Test
  void memlockIsChargedInWholePagesForEachRegion() {
    use(SimulatedDevice.builder().memlock(3L * PAGE));
    Mr first = register(PAGE - 1, 2, 0);
    register(0, 1, 0);
    assertThat(pd.memlock()).isEqualTo(new Memlock(3L * PAGE, false, 3L * PAGE));
    assertErrno(ENOMEM, () -> register(0, 1, 0));
    first.release();
    assertThat(device.pinnedBytes()).isEqualTo(PAGE);
    use(SimulatedDevice.builder().memlock(0));
    assertErrno(EPERM, () -> register(0, 1, 0));
  }

  @Test
  void regionsAndKeysShareOneLimit() {
    use(SimulatedDevice.builder().maxKeys(2));
    byte[] in = ksm(base, 8, register(0, 8, ALL).lkey());
    create(in);
    assertErrno(ENOMEM, () -> register(0, 8, 0));
    assertStatus(in, 8, "out of keys");
    assertThat(device.pinnedBytes()).isEqualTo(PAGE);
    assertThat(pd.attributes().maxMr()).isEqualTo(2);
  }

  @Test
  void forkProtectionCannotSplitAHugePage() {
    use(SimulatedDevice.builder().forkProtectedHugePages(true));
    assertThat(pd.forkProtection()).isTrue();
    assertErrno(EINVAL, () -> register(0, MIB, 0));
    assertErrno(EINVAL, () -> register(MIB, 2 * MIB, 0));
    register(1, 2 * MIB - 2, 0);
  }

  @Test
  void aFreedKeyComesBackAndASecondReleaseIsAViolation() {
    Mr first = register(0, 8, 4);
    first.release();
    assertRefused("not a live key", () -> device.read(first.rkey(), base, 1));
    assertThat(register(PAGE, 8, 4).rkey()).isEqualTo(first.rkey()).isNegative();
    first.release();
    assertThat(device.violations()).singleElement().asString().contains("twice");
    assertThat(device.liveRegions()).isOne();
    assertThat(device.pinnedBytes()).isEqualTo(PAGE);
  }

  @Test
  void aPdWithKeysStaysOpen() {
    Mr mr = register(0, 8, 0);
    assertErrno(EBUSY, pd::close);
    mr.release();
    pd.close();
    pd.close();
    assertThatIllegalStateException().isThrownBy(() -> register(0, 8, 0));
  }

  @Test
  void aSimulatedPdHasNoPointers() {
    assertThatIllegalStateException().isThrownBy(pd::ibvPd);
    assertThatIllegalStateException().isThrownBy(pd::ibvContext);
  }

  @Test
  void askedForFailuresHappenOnce() {
    device.failRegistration(2, EAGAIN);
    device.failKeyCreation(1);
    byte[] in = ksm(base, 8, register(0, 8, ALL).lkey());
    assertErrno(EAGAIN, () -> register(0, 8, 0));
    assertStatus(in, 0xf, "failKeyCreation");
    register(0, 8, 0);
    create(in);
    assertThat(device.regionsCreated()).isEqualTo(2);
    assertThat(device.keysCreated()).isOne();
  }

  @Test
  void hooksFailTheirOperation() {
    Mr mr = register(16, 8, 4);
    device.onRegister((address, length) -> EIO);
    device.onRelease((address, length) -> address == base + 16 && length == 8 ? EBUSY : 0);
    assertErrno(EIO, () -> register(0, 8, 0));
    assertErrno(EBUSY, mr::release);
    assertThat(device.read(mr.rkey(), base + 16, 8)).hasSize(8);
  }

  @Test
  void aBlockedHookHoldsUpNobodyElse() {
    CompletableFuture<Integer> resume = new CompletableFuture<>();
    CompletableFuture<Boolean> entered = new CompletableFuture<>();
    device.onRegister(
        (address, length) -> length == 1 && entered.complete(true) ? resume.join() : 0);
    CompletableFuture<Mr> blocked = CompletableFuture.supplyAsync(() -> register(0, 1, 0));
    entered.join();
    register(0, 2, 0).release();
    resume.complete(0);
    blocked.join().release();
    assertThat(device.regionsCreated()).isEqualTo(2);
  }

  @Test
  void halfAMillionRegionsTakeUnderAHundredBytesEach() {
    int count = 500_000;
    long before = usedHeap();
    for (int i = 0; i < count; i++) {
      register(0, 8, 0);
    }
    assertThat(usedHeap() - before).isBetween(24L * count, 100L * count);
    assertThat(device.liveRegions()).isEqualTo(count);
  }

  @Test
  void theBuilderNamesABadValue() {
    Map<String, Consumer<SimulatedDevice.Builder>> cases =
        Map.of(
            "name", b -> b.name("a b"),
            "maxKeys", b -> b.maxKeys(0),
            "maxMrSize", b -> b.maxMrSize(0),
            "maxListEntries", b -> b.maxListEntries(3),
            "memlock", b -> b.memlock(-1));
    cases.forEach(
        (name, call) ->
            assertThatIllegalArgumentException()
                .isThrownBy(() -> call.accept(SimulatedDevice.builder()))
                .withMessageStartingWith(name));
  }

  private static long usedHeap() {
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }
}
