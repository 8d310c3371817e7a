package io.mkey4j.ksm.internal.budget;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.internal.budget.MemoryBudget.Reservation;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.MemoryLimit;
import io.mkey4j.verbs.internal.util.MemoryLimits;
import io.mkey4j.verbs.internal.util.MemoryLimits.Binding;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class BudgetTest {
  private static final long MIB = 1 << 20;

  private static final Binding ANY = Binding.NONE;
  // The margin, and a heap of 256 MiB.
  private static final long KEPT = 24 + 256;

  private record Heap(long max, long committed, long used, long inMemory)
      implements MemoryBudget.Heap {
    @Override
    public long resident(boolean fresh) {
      return inMemory;
    }
  }

  @TempDir Path root;
  private final AtomicLong used = new AtomicLong();
  private final AtomicInteger reads = new AtomicInteger();

  @Test
  void theTightestOfAGroupAndItsParentsCountsWithoutItsPageCache() throws IOException {
    write("proc/meminfo", "MemTotal:       67108864 kB\nMemAvailable:   60000000 kB");
    write("proc/self/cgroup", "0::/pod/app");
    write(
        "proc/self/mountinfo",
        "1 0 0:1 /other /run/other rw - cgroup2 none rw\n"
            + "2 0 0:1 / /run/my\\040groups rw shared:9 - cgroup2 none rw");
    version2("run/my groups/pod/app", "max", 0, 0);
    version2("run/my groups/pod", "" + 1024 * MIB, 900 * MIB, 800 * MIB);
    Budget.Limit limit = ofFiles().figures(ANY);
    assertThat(limit.name()).endsWith("pod/memory.max");
    assertThat(limit.room()).isEqualTo((1024 - 100 - KEPT) * MIB);
  }

  @Test
  void version1CountsParentsThatTheContainerHides() throws IOException {
    write("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/docker/a");
    write(
        "proc/self/mountinfo",
        "1 0 0:1 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "" + 300 * MIB);
    write(
        "sys/fs/cgroup/memory/memory.stat",
        "inactive_file 1\ntotal_inactive_file %s\nhierarchical_memory_limit %s"
            .formatted(200 * MIB, 1024 * MIB));
    assertThat(ofFiles().figures(ANY).room()).isEqualTo((1024 - 100 - KEPT) * MIB);
  }

  @Test
  void reservationsAndPinnedPageCacheTakeRoomAndARefusalNamesTheLimit() {
    MemoryBudget budget = limitedTo(1024);
    try (Reservation unused = reserve(budget, 400)) {
      assertRefused(() -> reserve(budget, 400));
      budget.reserve(400 * MIB, () -> 0, false, ANY).close();
    }
    budget.hold(400 * MIB, true);
    assertRefused(() -> reserve(budget, 400));
    budget.hold(-400 * MIB, true);
    assertThat(budget.hadRoomFor(400 * MIB, ANY)).as("at once").isTrue();
  }

  @Test
  void pagesThatHaveComeInCountOnce() {
    MemoryBudget budget = limitedTo(1024);
    try (Reservation first = reserve(budget, 300)) {
      bringIn(first, 300, 0);
      reserve(budget, 400).close();
      assertRefused(() -> reserve(budget, 450));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 7, 31})
  void stepsStopShortOfTheLimitWhileOtherProcessesGrowAsFast(int others) {
    try (Reservation room = reserve(limitedTo(4096), 3000)) {
      assertThat(room.needsSteps(3000 * MIB)).isTrue();
      assertRefused(() -> bringIn(room, 3000, others));
    }
    assertThat(used.get()).isLessThan(4096 * MIB);
  }

  @Test
  void stepsOverPagesThatWereInMemoryLeaveTheRestReserved() {
    MemoryBudget budget = limitedTo(1024);
    try (Reservation room = budget.reserve(1000 * MIB, () -> 500 * MIB, false, ANY)) {
      room.step(500 * MIB, () -> {});
      assertRefused(() -> reserve(budget, 400));
    }
  }

  @Test
  void limitsThatCannotBeReadJustNowStillHold() throws IOException {
    write("proc/meminfo", "MemTotal: 1048576 kB\nMemAvailable: 1048576 kB");
    MemoryBudget budget = ofFiles();
    reserve(budget, 400).close();
    Files.writeString(root.resolve("proc/meminfo"), "");
    assertThatThrownBy(() -> reserve(budget, 2000)).hasMessageContaining("the host's memory");
  }

  @Test
  void withRoomToSpareTheLimitsAreSeldomRead() {
    try (Reservation room = reserve(limitedTo(64 * 1024), 1024)) {
      assertThat(room.needsSteps(1024 * MIB)).isFalse();
      bringIn(room, 1024, 0);
    }
    // Once, and again only if 100 ms have passed.
    assertThat(reads).hasValueLessThan(16);
  }

  @ParameterizedTest
  @CsvSource({"0, 100, 796", "4096, 4400, 640", "0, 600, 296"})
  void aCommittedHeapCountsOnceAndNoOtherMemoryPassesForIt(long touched, long inUse, long room) {
    MemoryBudget budget =
        new MemoryBudget(
            binding -> List.of(new MemoryLimit("limit", 5120 * MIB, inUse * MIB, true)),
            new Heap(4096 * MIB, 4096 * MIB, 0, touched * MIB));
    assertThat(budget.figures(ANY).room()).isEqualTo(room * MIB);
  }

  @Test
  void withNothingToReadThereIsNoLimit() {
    MemoryBudget budget = ofFiles();
    reserve(budget, 1L << 30).close();
    assertThat(budget.capacity(ANY)).isEqualTo(Long.MAX_VALUE);
  }

  @Test
  void mappingsStopShortOfTheKernelsLimitAndRecover() {
    MappingBudget mappings = new MappingBudget(() -> 1600, () -> 1490);
    IntStream.range(0, 10).forEach(i -> mappings.hold());
    assertThatThrownBy(mappings::hold).hasMessageContaining("vm.max_map_count is 1600");
    mappings.release(1);
    assertThat(mappings.tryHold(1)).isTrue();
  }

  private MemoryBudget ofFiles() {
    return new MemoryBudget(new MemoryLimits(root)::read, new Heap(256 * MIB, 0, 0, 0));
  }

  private MemoryBudget limitedTo(long mebibytes) {
    return new MemoryBudget(
        binding -> {
          reads.incrementAndGet();
          return List.of(new MemoryLimit("memory.max", mebibytes * MIB, used.get(), true));
        },
        new Heap(256 * MIB, 0, 0, 0));
  }

  private static Reservation reserve(MemoryBudget budget, long mebibytes) {
    return budget.reserve(mebibytes * MIB, () -> mebibytes * MIB, false, ANY);
  }

  private void bringIn(Reservation room, long mebibytes, int others) {
    for (long done = 0; done < mebibytes; done += 4) {
      room.step(4 * MIB, () -> used.addAndGet(4 * MIB * (1 + others)));
    }
  }

  private static void assertRefused(ThrowingCallable call) {
    assertThatThrownBy(call)
        .hasMessageContainingAll("memory.max", "heap")
        .isInstanceOfSatisfying(
            RdmaException.class, e -> assertThat(e.reason()).isEqualTo(RdmaException.Reason.LIMIT));
  }

  private void version2(String group, String max, long current, long pageCache) throws IOException {
    write(group + "/memory.max", max);
    write(group + "/memory.current", "" + current);
    write(group + "/memory.stat", "anon 1\nactive_file 0\ninactive_file " + pageCache);
  }

  private void write(String file, String text) throws IOException {
    Files.createDirectories(root.resolve(file).getParent());
    Files.writeString(root.resolve(file), text + "\n");
  }
}
