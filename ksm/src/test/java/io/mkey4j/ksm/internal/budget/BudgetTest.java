package io.mkey4j.ksm.internal.budget;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.MemoryLimit;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BudgetTest {
  private static final long MIB = 1 << 20;

  @TempDir Path root;
  private MemoryBudget.Heap heap = new MemoryBudget.Heap(10 * MIB, 20 * MIB, 256 * MIB);
  private final MemoryBudget budget = new MemoryBudget(() -> MemoryLimit.read(root), () -> heap);

  @Test
  void theTightestOfAGroupAndItsParentsCountsWithoutItsPageCache() throws IOException {
    write("proc/meminfo", "MemTotal:       67108864 kB\nMemAvailable:   60000000 kB");
    write("proc/self/cgroup", "0::/pod/app");
    version2("pod/app", "max", 0, 0);
    version2("pod", "" + 1024 * MIB, 900 * MIB, 800 * MIB);
    assertThat(budget.figures().name()).endsWith("pod/memory.max");
    // Less the margin, what is in use, and what the heap has yet to take.
    assertThat(budget.figures().room()).isEqualTo((1024 - 24 - 100 - 246) * MIB);
  }

  @Test
  void version1CountsParentsThatTheContainerHides() throws IOException {
    write("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/docker/a");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "" + 300 * MIB);
    write(
        "sys/fs/cgroup/memory/memory.stat",
        "inactive_file 1\ntotal_inactive_file %s\nhierarchical_memory_limit %s"
            .formatted(200 * MIB, 1024 * MIB));
    assertThat(budget.figures().room()).isEqualTo((1024 - 24 - 100 - 246) * MIB);
  }

  @Test
  void reservationsAndPinnedPageCacheTakeRoomAndARefusalNamesTheLimit() throws IOException {
    write("proc/self/cgroup", "0::/");
    version2("", "" + 1024 * MIB, 100 * MIB, 0);
    long reserved = budget.reserve(400 * MIB, () -> 400 * MIB);
    assertRefused(400 * MIB);
    assertThat(budget.reserve(400 * MIB, () -> 0)).as("pages that are resident").isZero();
    budget.unreserve(reserved);
    budget.hold(400 * MIB, true);
    assertRefused(400 * MIB);
    budget.hold(-400 * MIB, true);
    assertThat(budget.reserve(400 * MIB, () -> 400 * MIB)).isEqualTo(400 * MIB);
  }

  @ParameterizedTest
  @CsvSource({"100, 894", "4400, 640"})
  void aCommittedHeapIsCountedOnceWhetherOrNotItIsTouched(long used, long room) throws IOException {
    heap = new MemoryBudget.Heap(50 * MIB, 4096 * MIB, 4096 * MIB);
    write("proc/self/cgroup", "0::/");
    version2("", "" + 5120 * MIB, used * MIB, 0);
    assertThat(budget.figures().room()).isEqualTo(room * MIB);
  }

  @Test
  void aLargeRequestMeasuresAgainAndAnUnmeasuredOneKeepsToTheLastRoom() {
    List<MemoryLimit> limit = List.of(new MemoryLimit("limit", 8192 * MIB, 0));
    AtomicInteger reads = new AtomicInteger();
    MemoryBudget counted =
        new MemoryBudget(
            () -> {
              reads.incrementAndGet();
              return limit;
            },
            () -> heap);
    assertThat(counted.reserveUnmeasured(MIB)).as("before any measurement").isFalse();

    counted.unreserve(counted.reserve(1024 * MIB, () -> 0));
    counted.unreserve(counted.reserve(1024 * MIB, () -> 0));
    assertThat(counted.reserveUnmeasured(4096 * MIB)).isTrue();
    assertThat(counted.reserveUnmeasured(4096 * MIB)).isFalse();
    assertThat(reads).hasValue(2);
  }

  @Test
  void withNothingToReadThereIsNoLimit() {
    assertThat(budget.reserve(1L << 50, () -> 1L << 50)).isEqualTo(1L << 50);
  }

  @Test
  void mappingsStopShortOfTheKernelsLimitAndRecover() {
    MappingBudget mappings = new MappingBudget(() -> 1600, () -> 1490);
    IntStream.range(0, 10).forEach(i -> mappings.hold());
    assertThatThrownBy(mappings::hold).hasMessageContaining("vm.max_map_count is 1600");
    mappings.release(1);
    assertThat(mappings.tryHold(1)).isTrue();
  }

  private void assertRefused(long bytes) {
    assertThatThrownBy(() -> budget.reserve(bytes, () -> bytes))
        .hasMessageContainingAll("memory.max", "heap")
        .isInstanceOfSatisfying(
            RdmaException.class, e -> assertThat(e.reason()).isEqualTo(RdmaException.Reason.LIMIT));
  }

  private void version2(String group, String max, long current, long pageCache) throws IOException {
    write("sys/fs/cgroup/" + group + "/memory.max", max);
    write("sys/fs/cgroup/" + group + "/memory.current", "" + current);
    write(
        "sys/fs/cgroup/" + group + "/memory.stat",
        "anon 1\nactive_file 0\ninactive_file " + pageCache);
  }

  private void write(String file, String text) throws IOException {
    Files.createDirectories(root.resolve(file).getParent());
    Files.writeString(root.resolve(file), text + "\n");
  }
}
