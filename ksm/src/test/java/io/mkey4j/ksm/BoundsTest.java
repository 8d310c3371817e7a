package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.ProcessResult;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What one call costs, by counts, after N and after ten times N of whatever came before it. */
class BoundsTest extends OnRig {
  private final SimulatedDevice device = simulate(SimulatedDevice.builder().faultPages(false));
  private final KeyDomain domain =
      domain(PLAIN.with("cache.policy", "manual").with("ksm.prefault_threshold", "inf"));
  private final long base = untouched(256 * MIB).address();

  @ParameterizedTest
  @ValueSource(ints = {2000, 20_000})
  void aGrantAndAnImportCostBoundedCommandsAfterAStormAndNoValueComesBack(int count) {
    Registration pool = closing(domain.register(base, 4096, RW));
    byte[] token = pool.export(RW).token();
    Random random = new Random(1);
    Grant[] grants = new Grant[count];
    Arrays.setAll(grants, i -> pool.grant(0, 8, RW));
    for (int turn = 0; turn < 3 * count; turn++) {
      int which = random.nextInt(count);
      grants[which].close();
      grants[which] = pool.grant(0, 8, RW);
    }
    Set<Integer> revoked = new HashSet<>();
    for (Grant grant : grants) {
      revoked.add(grant.rkey());
      grant.close();
    }
    for (int i = 0; i < 1024; i++) {
      long before = device.keysCreated();
      try (Grant grant = pool.grant(0, 8, RW)) {
        assertThat(revoked.add(grant.rkey())).isTrue();
      }
      assertThat(device.keysCreated() - before).isLessThanOrEqualTo(70);
    }
    Arrays.setAll(grants, i -> pool.grant(0, 8, RW));
    Stream.of(grants).forEach(Grant::close);
    long before = device.keysCreated();
    domain.importKey(token).close();
    assertThat(device.keysCreated() - before).isLessThanOrEqualTo(1100);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"register", "miss", "invalidate", "grant", "take", "file", "view", "stats"})
  void heapCommandsAndLogLinesDoNotGrowWithWhatIsOpen(String call, @TempDir Path folder)
      throws IOException {
    Path file = Files.write(folder.resolve("data"), new byte[9000]);
    OwnedMemory memory = closing(domain.allocate(MIB, RW));
    BufferPool pool = closing(domain.pool(RW));
    long spare = base + 255 * MIB;
    Runnable work =
        switch (call) {
          case "register" -> () -> domain.register(spare, 64, RW).close();
          case "miss" ->
              () -> {
                domain.cache().acquire(spare, 64, RW).close();
                domain.cache().invalidate(spare, 64);
              };
          case "invalidate" -> () -> domain.cache().invalidate(spare, 64);
          case "grant" -> () -> memory.grant(0, 8, RW).close();
          case "take" -> () -> pool.take(2 * MIB).close();
          case "file" -> () -> closeBlock(file);
          case "view" -> () -> memory.view(8, 8).get();
          default ->
              () ->
                  assertThat(
                          domain.stats().regions()
                              + domain.cache().stats().regions()
                              + pool.stats().arenas())
                      .isPositive();
        };
    List<long[]> costs = new ArrayList<>();
    int open = 0;
    for (int count : new int[] {300, 3000}) {
      for (; open < count; open++) {
        closing(domain.register(base + open * 8192L, 64, RW));
        closing(domain.cache().acquire(base + open * 8192L, 64, RW));
        closing(memory.grant(0, 8, RW));
        closing(pool.take(100));
        closing(domain.files().acquire(file, open, 1));
      }
      work.run();
      try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.TRACE)) {
        long commands = device.keysCreated() + device.regionsCreated();
        long heap = allocatedBy(() -> IntStream.range(0, 100).forEach(i -> work.run()));
        costs.add(
            new long[] {
              heap, device.keysCreated() + device.regionsCreated() - commands, log.lines().size()
            });
      }
    }
    for (int kind = 0; kind < 3; kind++) {
      assertThat(costs.get(1)[kind]).isLessThanOrEqualTo(costs.get(0)[kind] * 3 / 2);
    }
  }

  @Test
  void droppedViewsLeaveNothingOnTheHeap() {
    ProcessResult result = ChildJvm.of(Views.class).jvmOption("-Xmx16m").run();
    assertThat(result.stdout().strip()).as(result.stderr()).isEqualTo("sum 0");
  }

  static final class Views {
    @SuppressWarnings("LockOnNonEnclosingClassLiteral")
    public static void main(String[] arguments) {
      OwnedMemory memory =
          KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), PLAIN)
              .allocate(MIB, RW);
      memory.view(0, 64).get();
      // A view that needed watching would wait for this lock.
      synchronized (Reaper.class) {
        CompletableFuture<Integer> sum =
            CompletableFuture.supplyAsync(
                () ->
                    IntStream.range(0, 3_000_000).map(i -> memory.view(i % 4096, 64).get()).sum());
        System.out.println("sum " + sum.orTimeout(60, TimeUnit.SECONDS).join());
      }
    }
  }

  private void closeBlock(Path file) {
    domain.files().acquire(file, 0, 9).close();
  }
}
