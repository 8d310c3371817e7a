package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.plan.Planner;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Ranges;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Huge pages of other sizes, and pages that a read does not allocate. */
class PageSizesTest extends OnRig {
  @Test
  void underForkProtectionChunksGrowToTheMappingsPages() {
    long address = Ranges.roundUp(untouched(4 * GIB).address(), GIB);
    simulate(
        SimulatedDevice.builder().faultPages(false).forkProtectedHugePages(address, 3 * GIB, GIB));
    KeyDomain domain = domain(PLAIN.with("ksm.prefault_threshold", "1t"));

    Plan plan = domain.register(address, 3 * GIB, RW).plan();

    assertThat(plan.chunks()).extracting(Plan.Chunk::length).containsExactly(GIB, GIB, GIB);
    assertThat(plan.explain()).contains("grew to a huge page");
    assertThatThrownBy(() -> domain.register(address, GIB + 2 * MIB, RW))
        .hasMessageContainingAll("fork protection", "1 GiB");
  }

  @Test
  @Tag("standin")
  void theKernelsPageSizeIsReadAndLibibverbsAcceptsTheCuts() {
    ProcessResult result = ChildJvm.of(Hugetlb.class).env("RDMAV_FORK_SAFE", "1").run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  /**
   * No huge page is reserved, so pinning may fail; but only after libibverbs's madvise has passed.
   */
  static final class Hugetlb {
    private static final int MAP_NORESERVE_HUGETLB = 0x4000 | 0x40000;

    public static void main(String[] arguments) {
      long address =
          Libc.mmap(
              0,
              4 * MIB,
              LibcAbi.PROT_READ | LibcAbi.PROT_WRITE,
              LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS | MAP_NORESERVE_HUGETLB,
              -1,
              0);
      try (KeyDomain domain = KeyDomain.open(CHUNKED)) {
        Pd pd = Pd.of(domain.protectionDomain());
        assertThat(pd.forkPageSize(address, 4 * MIB)).isEqualTo(2 * MIB);
        assertThatThrownBy(() -> pd.register(address, MIB, address, 0))
            .hasMessageContaining("EINVAL");
        Throwable failure = catchThrowable(() -> domain.register(address, 4 * MIB, RW));
        assertThat(failure == null ? 0 : ((RdmaException) failure).errno()).isIn(0, LibcAbi.EFAULT);
      }
    }
  }

  @Test
  void aChunkIsAtLeastOneTransparentHugePage() {
    Capabilities ksm = Devx.prove(rig().pd()).capabilities();
    Planner planner =
        new Planner(
            "arm",
            SettingValues.of(PLAIN),
            Long.MAX_VALUE,
            () -> ksm,
            () -> "",
            512L * MIB,
            (address, length) -> 64 * KIB);

    assertThat(
            new RecordedPlan("arm", line -> true, planner.plan(RegistrationSpec.of(GIB, GIB, RW)))
                .chunks())
        .extracting(Plan.Chunk::length)
        .containsExactly(512L * MIB, 512L * MIB);
  }

  @Test
  void forReadingPrivateMemoryIsFaultedInForWritingAndASharedFileIsNot(@TempDir Path folder)
      throws IOException {
    simulate(SimulatedDevice.builder());
    Set<Integer> advice = ConcurrentHashMap.newKeySet();
    KeyDomain domain =
        closing(
            new Domain(
                rig().pd(),
                false,
                SettingValues.of(PLAIN.with("ksm.prefault_threshold", "0")),
                (address, length, given) -> {
                  advice.add(given);
                  return Libc.madvise(address, length, given);
                }));

    domain.register(untouched(16 * MIB).address(), 16 * MIB, Access.REMOTE_READ).close();
    assertThat(advice).containsExactly(LibcAbi.MADV_POPULATE_WRITE);

    advice.clear();
    try (FileChannel file =
        FileChannel.open(
            folder.resolve("sparse"),
            StandardOpenOption.CREATE,
            StandardOpenOption.READ,
            StandardOpenOption.WRITE)) {
      domain
          .register(file.map(FileChannel.MapMode.READ_WRITE, 0, 16 * MIB), Access.REMOTE_READ)
          .close();
    }
    assertThat(advice).containsExactly(LibcAbi.MADV_POPULATE_READ);
  }
}
