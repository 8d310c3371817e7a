package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.Plan.Strategy;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class DeviceLimitsTest extends OnRig {
  @ParameterizedTest
  @ValueSource(strings = {"created", "pooled"})
  void aFullKeyTableIsNamedWithItsFigures(String grants) {
    simulate(SimulatedDevice.builder().maxKeys(8));
    Registration memory = domain(PLAIN.with("ksm.grants", grants)).allocate(4096, RW);
    for (int i = 0; i < 7; i++) {
      memory.grant(0, 8, RW);
    }
    assertThat(failure(Reason.OUT_OF_KEYS, () -> memory.grant(0, 8, RW)))
        .hasMessageContainingAll("no room for another key", "max_mr is 8", "holds 8", "Close some");
  }

  @Test
  void memlockIsNamedWithItsFigures() {
    simulate(SimulatedDevice.builder().memlock(8 * MIB));
    KeyDomain domain = domain(CHUNKED);
    Mapping memory = random(20 * MIB);
    Registration first = domain.register(memory.address(), 4 * MIB, RW);

    RdmaException failure =
        failure(Reason.MEMLOCK, () -> domain.register(memory.address() + 4 * MIB, 16 * MIB, RW));

    assertThat(failure.errno()).isEqualTo(LibcAbi.ENOMEM);
    assertThat(failure)
        .hasMessageContainingAll(
            "16777216 bytes", "holds 4194304", "limit is 8388608", "ulimit -l");
    assertShowsExactly(first, memory, 0);
  }

  @Test
  void keyExhaustionDoesNotBlameMemlock() {
    simulate(SimulatedDevice.builder().maxKeys(4).memlock(64 * MIB));
    Mapping memory = untouched(8 * MIB);
    assertThat(
            failure(
                Reason.OUT_OF_KEYS, () -> domain(CHUNKED).register(memory.address(), 8 * MIB, RW)))
        .hasMessageContaining("max_mr is 4")
        .hasMessageNotContaining("memlock");
  }

  @Test
  void anUnexplainedShortageIsCalledUnknown() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(PLAIN);
    device.failRegistration(1, LibcAbi.ENOMEM);
    assertThat(failure(Reason.UNKNOWN, () -> domain.register(untouched(MIB).address(), MIB, RW)))
        .hasMessageContainingAll("cause is unknown", "ENOMEM");
  }

  @ParameterizedTest
  @ValueSource(longs = {(1L << 31) - 1, 1L << 31, (1L << 32) + 4096})
  void lengthsBeyondAnIntComeBackExact(long length) {
    simulate(SimulatedDevice.builder().faultPages(false));
    Mapping memory = untouched(length);
    memory.put(length - 1, new byte[] {7});
    for (String threshold : List.of("0", "inf")) {
      Settings sparse =
          PLAIN
              .with("ksm.prefault_threshold", "inf")
              .with("ksm.threshold", threshold)
              .with("ksm.chunk_size", "2g");
      Registration key = domain(sparse).register(memory.address(), length, RW);
      assertThat(key.remote().length()).isEqualTo(length);
      assertThat(read(key, length - 1, 1)).containsExactly(7);
      assertRefused(() -> read(key, length, 1));
    }
  }

  @Test
  void aDeviceWithoutAtomicsRefusesOnlyThem() {
    simulate(SimulatedDevice.builder().atomics(false));
    KeyDomain domain = domain(CHUNKED);
    Mapping memory = random(2 * MIB);
    assertShowsExactly(domain.register(memory.address(), 2 * MIB, RW), memory, 0);
    assertThat(
            failure(
                Reason.UNSUPPORTED,
                () -> domain.register(memory.address(), MIB, Access.REMOTE_ATOMIC)))
        .hasMessageContaining("REMOTE_ATOMIC");
  }

  @Test
  void theChunkSizeDoublesUntilTheListFits() {
    simulate(SimulatedDevice.builder().maxListEntries(4));
    Mapping memory = random(9 * MIB);
    Registration key = domain(CHUNKED).register(memory.address(), 9 * MIB, RW);
    assertThat(key.plan().explain()).contains("chunks of 4 MiB", "at most 4 entries");
    assertShowsExactly(key, memory, 0);
  }

  @ParameterizedTest
  @ValueSource(longs = {16, 64})
  void fromFourChunksForEachThreadThePinningTakesTheFaults(long chunks) {
    KeyDomain domain = domain(CHUNKED);
    Plan few = domain.register(untouched(14 * MIB).address(), 14 * MIB, RW).plan();
    Plan many = domain.register(untouched(chunks * MIB).address(), chunks * MIB, RW).plan();
    assertThat(few.time(Phase.FAULT)).isPositive();
    assertThat(many.time(Phase.FAULT)).isZero();
    assertThat(many.explain()).contains("faulted in as their chunks are pinned");
  }

  @Test
  void aListNeverOutgrowsTheIoctl() {
    KeyDomain domain = domain(CHUNKED.with("ksm.chunk_size", "4k"));
    long address = untouched(16 * MIB).address();
    assertThat(domain.register(address, 4076 * 4096, RW).plan().chunks()).hasSize(4076);
    assertThat(domain.register(address, 4076 * 4096 + 1, RW).plan().chunks()).hasSize(2039);
  }

  @Test
  void aRangeBeyondOneRegionIsChunkedOrRefusedButNeverCutShort() {
    simulate(SimulatedDevice.builder().maxMrSize(3 * MIB));
    Mapping memory = random(7 * MIB);
    assertShowsExactly(domain(PLAIN).register(memory.address(), 7 * MIB, RW), memory, 0);
    assertThat(
            failure(
                Reason.TOO_LARGE,
                () ->
                    domain(PLAIN.with("mlx5.devx", "no")).register(memory.address(), 7 * MIB, RW)))
        .hasMessageContainingAll("max_mr_size", "mlx5.devx is no");
  }

  @ParameterizedTest
  @CsvSource({
    "false, true, true, trial DevX key",
    "true, false, true, fixed_buffer_size",
    "true, true, false, no atomic KSM"
  })
  void whatRulesOutChunksIsInThePlan(boolean devx, boolean ksm, boolean atomicKsm, String cause) {
    simulate(SimulatedDevice.builder().devx(devx).ksm(ksm).atomicKsm(atomicKsm));
    Plan plan =
        domain(CHUNKED)
            .register(untouched(2 * MIB).address(), 2 * MIB, Access.REMOTE_ATOMIC)
            .plan();
    assertThat(plan.strategy()).isEqualTo(Strategy.PREFAULTED);
    assertThat(plan.explain()).contains(cause);
  }

  @Test
  void requiredDevxThatIsAbsentIsAnError() {
    simulate(SimulatedDevice.builder().devx(false));
    assertThat(failure(Reason.UNSUPPORTED, () -> domain(PLAIN.with("mlx5.devx", "yes"))))
        .hasMessageContaining("mlx5.devx is yes");
  }

  @Test
  void aRefusedKeyFallsBackToOneRegionVisibly() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(CHUNKED);
    Mapping memory = random(4 * MIB);
    device.failKeyCreation(1);
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN)) {
      Registration key = domain.register(memory.address(), 4 * MIB, RW);
      assertThat(key.plan().explain()).startsWith("prefaulted: fell back").contains("syndrome");
      assertThat(log.lines()).singleElement().asString().contains("fell back");
      assertThat(device.liveRegions()).isEqualTo(1);
      assertShowsExactly(key, memory, 0);

      device.failKeyCreation(1);
      assertThat(domain.register(memory.address(), 4 * MIB, RW).plan().explain())
          .contains("fell back");
      assertThat(log.lines()).hasSize(1);
    }
  }

  @Test
  void innerCutsSpareHugePagesAndAnOddTailIsExplained() {
    SimulatedDevice device = simulate(SimulatedDevice.builder().forkProtectedHugePages(false));
    Settings settings = CHUNKED.with("ksm.chunk_size", "4m").with("ksm.threads", "3");
    long address = untouched(22 * MIB).address();
    Plan plan = domain(settings).register(address, 21 * MIB + 20, RW).plan();
    assertThat(plan.chunks())
        .hasSizeGreaterThan(5)
        .allMatch(chunk -> chunk.address() % (2 * MIB) == 0);
    assertThat(device.liveKeys()).isEqualTo(1);

    simulate(SimulatedDevice.builder().forkProtectedHugePages(true));
    assertThatThrownBy(() -> domain(settings).register(address, 21 * MIB + 20, RW))
        .hasMessageContainingAll("fork protection", "2 MiB", "RDMAV_HUGEPAGES_SAFE");
  }
}
