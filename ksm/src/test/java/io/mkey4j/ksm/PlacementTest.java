package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Seccomp;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import java.util.concurrent.FutureTask;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The guest has two nodes, and processor n is on node n. System calls have x86-64's numbers. */
@Tag("softroce")
class PlacementTest extends OnRig {
  private static final long SET_AFFINITY = 203;
  private static final long MBIND = 237;
  private static final long SET_POLICY = 238;
  private static final long GET_POLICY = 239;
  private static final long MOVE_PAGES = 279;
  private static final long BIND = 2;
  private static final int SIZE = 32 * MIB;

  @Test
  void workersThatAnotherNodesThreadStartedFollowEachCaller() throws Exception {
    KeyDomain domain = domain(CHUNKED);
    for (int node : new int[] {0, 1, 0}) {
      long given = untouched(SIZE).address();
      // The policy wins over the processor.
      onProcessor(
          1 - node,
          () -> {
            Mapping.libc("syscall", SET_POLICY, BIND, new long[] {1L << node}, 64L);
            OwnedMemory memory = closing(domain.allocate(SIZE, RW));
            assertThat(nodesOf(memory)).containsOnly(node);
            assertThat(memory.plan().explain())
                .contains("caller's NUMA policy", "lies on {" + node + "}");
            assertThat(nodesOf(closing(domain.register(given, SIZE, RW)))).containsOnly(node);
          });
    }
  }

  @Test
  void theNodeThatAThreadOrAMappingIsBoundToIsALimit() throws Exception {
    KeyDomain domain = domain(PLAIN);
    long bound = untouched(2 * GIB).address();
    Mapping.libc("syscall", MBIND, bound, 2 * GIB, BIND, new long[] {1}, 64L, 0L);
    assertThat(failure(RdmaException.Reason.LIMIT, () -> domain.register(bound, 2 * GIB, RW)))
        .hasMessageContaining("nodes {0} of the memory policy");
    onProcessor(
        0,
        () -> {
          Mapping.libc("syscall", SET_POLICY, BIND, new long[] {2}, 64L);
          assertThat(failure(RdmaException.Reason.LIMIT, () -> domain.allocate(2 * GIB, RW)))
              .hasMessageContaining("nodes {1} of the memory policy");
        });
    assertThat(domain.stats().budget().memory().name()).isEqualTo("the host's memory");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void withNoPolicyNewMemoryPrefersTheCardsNodeAndTheCallerIsLeftAsItWas(boolean policiesForbidden)
      throws Exception {
    simulate(SimulatedDevice.builder().numaNode(1));
    onProcessor(
        0,
        () -> {
          if (policiesForbidden) {
            allowProcessors(0b11);
            Seccomp.forbid(MBIND, SET_POLICY, GET_POLICY);
          }
          KeyDomain domain = domain(CHUNKED);
          OwnedMemory memory = closing(domain.allocate(SIZE, RW));
          assertThat(nodesOf(memory)).containsOnly(1);
          assertThat(memory.plan().explain()).contains("meant for NUMA node 1");
          assertThat(nodesOf(closing(domain.pool(RW).take(MIB)))).containsOnly(1);
          assertThat(nodesOf(closing(domain.poolBuilder(RW).numaNode(0).build().take(MIB))))
              .containsOnly(0);

          allowProcessors(0b01);
          // Memory that is not ours lies where its owner would have put it.
          assertThat(nodesOf(closing(domain.register(untouched(SIZE).address(), SIZE, RW))))
              .containsOnly(0);
        });
  }

  @Test
  void withPoliciesForbiddenAThreadStaysWithinItsOwnProcessors() throws Exception {
    simulate(SimulatedDevice.builder().numaNode(1));
    onProcessor(
        0,
        () -> {
          Seccomp.forbid(MBIND, SET_POLICY, GET_POLICY);
          assertThat(nodesOf(closing(domain(CHUNKED).allocate(SIZE, RW)))).containsOnly(0);
        });
  }

  private static void allowProcessors(long mask) {
    Mapping.libc("syscall", SET_AFFINITY, 0L, 8L, new long[] {mask});
  }

  private static void onProcessor(int processor, Runnable work) throws Exception {
    FutureTask<Void> task =
        new FutureTask<>(
            () -> {
              allowProcessors(1L << processor);
              work.run();
            },
            null);
    new Thread(task).start();
    task.get();
  }

  private static int[] nodesOf(MemoryKey key) {
    long[] pages =
        LongStream.range(0, key.length() / (64 * KIB))
            .map(i -> key.iova() + i * 64 * KIB)
            .toArray();
    int[] nodes = new int[pages.length];
    Mapping.libc("syscall", MOVE_PAGES, 0L, (long) pages.length, pages, 0L, nodes, 0L);
    return nodes;
  }
}
