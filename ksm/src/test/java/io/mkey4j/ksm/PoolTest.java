package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PoolTest extends OnRig {
  private static final long ARENA = 32 * MIB;

  @Test
  void aSecondCloseNeverFreesTheNextOwnersBytes() {
    BufferPool pool = pool(PLAIN);
    PooledBuffer first = pool.take(1000);
    long address = first.address();
    first.close();
    try (PooledBuffer second = pool.take(1000)) {
      assertThat(second.address()).isEqualTo(address);
      first.close();
      try (PooledBuffer third = pool.take(1000)) {
        assertThat(third.address()).isNotEqualTo(address);
      }
      assertThatIllegalStateException().isThrownBy(first::lkey);
      assertThatIllegalStateException().isThrownBy(first::view);
      assertThatIllegalStateException().isThrownBy(() -> first.grant(RW));
    }
  }

  @Test
  void theLimitIsHardAndMemoryFreedInOneSizeOrByADeadThreadServesAnother()
      throws InterruptedException {
    BufferPool pool = pool(PLAIN.with("pool.max_bytes", "1m"));
    List<PooledBuffer> small = Stream.generate(() -> pool.take(4096)).limit(256).toList();
    assertThat(failure(Reason.LIMIT, () -> pool.take(1)))
        .hasMessageContainingAll("pool.max_bytes is 1 MiB", "256 open buffers");
    Thread closer = new Thread(() -> small.forEach(PooledBuffer::close));
    closer.start();
    closer.join();
    long regions = rig().regionsCreated();
    pool.take(MIB).close();
    assertThat(rig().regionsCreated()).isEqualTo(regions);
    for (long length : new long[] {MIB + 1, Long.MAX_VALUE}) {
      failure(Reason.LIMIT, () -> pool.take(length));
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> pool.take(-1))
        .withMessageContaining("-1");
  }

  @Test
  void trimReleasesOnlyEmptyArenasAndTheStatisticsFollow() {
    BufferPool pool = pool(PLAIN);
    PooledBuffer kept = pool.take(100);
    pool.take(40 * MIB).close();
    pool.take(7).close();
    assertThat(countsOf(pool)).containsExactly(2L, 42L * MIB, 1L, 100L, 3L);
    assertThat(pool.trim()).isEqualTo(40 * MIB);
    kept.close();
    assertThat(pool.trim()).isEqualTo(2 * MIB);
    assertThat(countsOf(pool)).containsExactly(0L, 0L, 0L, 0L, 3L);
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void aBufferMayBeLongerThanAByteBuffer() {
    simulate(SimulatedDevice.builder().faultPages(false));
    try (PooledBuffer vast = pool(PLAIN.with("ksm.prefault_threshold", "inf")).take(3 * GIB + 1)) {
      vast.view(3 * GIB, 1).put((byte) 9);
      assertThat(read(vast, 3 * GIB, 1)).containsExactly(9);
      assertThat(vast.view(GIB + 1, Integer.MAX_VALUE).get(Integer.MAX_VALUE - 1)).isZero();
      assertThatIllegalStateException().isThrownBy(vast::view);
      assertThatIllegalArgumentException().isThrownBy(() -> vast.view(3 * GIB, 2));
    }
  }

  @Test
  void arenasShrinkToFitASmallMemlockLimit() {
    simulate(SimulatedDevice.builder().memlock(8 * MIB));
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = closing(domain.pool(RW));
    List<PooledBuffer> all = Stream.generate(() -> pool.take(64 * KIB)).limit(128).toList();
    assertThat(domain.stats().failures()).isEmpty();
    failure(Reason.MEMLOCK, () -> pool.take(64 * KIB));
    all.forEach(PooledBuffer::close);
    // The domain takes the empty arenas back when it runs short.
    domain.allocate(6 * MIB, RW).close();
  }

  @Test
  void aLimitThatOnlyTheDeviceKnowsIsFoundByHalvingAndForgottenWhenItPasses() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    device.onRegister((address, length) -> length > MIB / 3 ? LibcAbi.ENOMEM : 0);
    BufferPool pool = pool(PLAIN);
    pool.take(100).close();
    assertThat(pool.stats().pinnedBytes()).isEqualTo(MIB / 4);

    device.onRegister((address, length) -> 0);
    pool.trim();
    pool.take(100).close();
    assertThat(pool.stats().pinnedBytes()).isEqualTo(2 * MIB);
  }

  @Test
  void aSmallBufferDoesNotHoldALargeOnesArenaAndTakingBothInTurnRegistersNothing() {
    simulate(SimulatedDevice.builder().faultPages(false));
    KeyDomain domain =
        domain(PLAIN.with("pool.max_bytes", "256m").with("ksm.prefault_threshold", "inf"));
    BufferPool pool = closing(domain.pool(Access.LOCAL_WRITE));
    for (int round = 0; round < 3; round++) {
      pool.take(160 * MIB).close();
      pool.take(64).close();
    }
    try (PooledBuffer header = pool.take(64)) {
      assertThat(pool.trim()).isEqualTo(160 * MIB);
      pool.take(160 * MIB).close();
    }
    assertThat(domain.stats().registrations()).isEqualTo(3);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aBufferThatGrowsAgainAndAgainSettles(boolean doubles) {
    simulate(SimulatedDevice.builder().faultPages(false));
    KeyDomain domain = domain(PLAIN.with("ksm.prefault_threshold", "inf"));
    BufferPool pool = closing(domain.pool(Access.LOCAL_WRITE));
    long before = 0;
    for (int round = 0; round < 4; round++) {
      before = domain.stats().registrations();
      PooledBuffer buffer = pool.take(64 * KIB);
      while (buffer.length() < 128 * MIB) {
        try (PooledBuffer old = buffer) {
          buffer =
              pool.take(old.length() + (doubles ? old.length() : Math.min(old.length(), 4 * MIB)));
        }
      }
      buffer.close();
    }
    assertThat(domain.stats().registrations()).isEqualTo(before);
    assertThat(pool.stats().pinnedBytes()).isLessThanOrEqualTo((doubles ? 3 : 6) * 128L * MIB);
  }

  @Test
  void aRefusalSaysWhenFragmentationIsTheCause() {
    BufferPool pool = pool(PLAIN.with("pool.max_bytes", "1m"));
    List<PooledBuffer> all = Stream.generate(() -> closing(pool.take(4096))).limit(256).toList();
    IntStream.range(0, 128).forEach(i -> all.get(2 * i).close());
    assertThat(failure(Reason.LIMIT, () -> pool.take(8192)))
        .hasMessageContainingAll("fragmented", "block has 4096");
    assertThat(pool.stats().largestFreeBlock()).isEqualTo(4096);
  }

  @Test
  void aShiftingMixWithLongLivedBuffersPinsAtMostThreeTimesWhatIsOpen() {
    simulate(SimulatedDevice.builder().faultPages(false));
    BufferPool pool =
        closing(domain(PLAIN.with("ksm.prefault_threshold", "inf")).pool(Access.LOCAL_WRITE));
    Random random = new Random(1);
    Deque<List<PooledBuffer>> kept = new ArrayDeque<>();
    long mostOpen = 0;
    for (int phase = 1; phase <= 100; phase++) {
      int size = 2048 << (phase * 3 % 14);
      List<PooledBuffer> taken = new ArrayList<>();
      for (long bytes = 0; bytes < 128 * MIB; bytes += taken.get(taken.size() - 1).length()) {
        taken.add(pool.take(size / 2 + random.nextInt(size)));
      }
      mostOpen = Math.max(mostOpen, pool.stats().liveBytes());
      assertThat(pool.stats().pinnedBytes()).isLessThanOrEqualTo(3 * mostOpen);
      Collections.shuffle(taken, random);
      List<PooledBuffer> survivors =
          List.copyOf(taken.subList(0, (taken.size() + random.nextInt(100)) / 100));
      Lease.closeAll(taken.subList(survivors.size(), taken.size()));
      kept.add(survivors);
      if (kept.size() > 10) {
        Lease.closeAll(kept.remove());
      }
    }
    kept.forEach(Lease::closeAll);
  }

  @ParameterizedTest
  @CsvSource({"400, 20", "4000, 20", "100, 24", "1000, 23"})
  void pinnedBytesStayWithinHalfAgainOfTheLivePeak(int open, int largestShift) {
    simulate(SimulatedDevice.builder().faultPages(false));
    BufferPool pool = pool(PLAIN.with("ksm.prefault_threshold", "inf"));
    Random random = new Random(open);
    PooledBuffer[] buffers = new PooledBuffer[open];
    long live = 0;
    long peak = 0;
    for (int step = 0; step < 30 * open; step++) {
      int slot = random.nextInt(open);
      if (buffers[slot] != null) {
        live -= buffers[slot].length();
        buffers[slot].close();
      }
      // The mix shifts between small and large sizes as it goes.
      int smallestShift = step / (5 * open) % 2 == 0 ? 4 : largestShift - 5;
      buffers[slot] =
          pool.take(1 + random.nextInt(1 << random.nextInt(smallestShift, largestShift + 1)));
      live += buffers[slot].length();
      peak = Math.max(peak, live);
      assertThat(pool.stats().pinnedBytes()).isLessThanOrEqualTo(peak * 3 / 2 + ARENA);
    }
    Stream.of(buffers).filter(Objects::nonNull).forEach(PooledBuffer::close);
  }

  /** A block that is joined and cut anew mostly starts at another address. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aSteadyMixSettlesOnTheSameBlocks(boolean closedByAnother) throws Exception {
    BufferPool pool = pool(PLAIN);
    Random random = new Random(1);
    Set<Long> addresses = new HashSet<>();
    int settled = 0;
    ExecutorService another = Executors.newSingleThreadExecutor();
    try {
      for (int round = 0; round < 3000; round++) {
        List<PooledBuffer> open = new ArrayList<>();
        while (open.size() < 64) {
          int least = 64 << random.nextInt(9);
          open.add(pool.take(least + random.nextInt(least)));
        }
        open.forEach(buffer -> addresses.add(buffer.address()));
        CompletableFuture.runAsync(
                () -> open.forEach(PooledBuffer::close), closedByAnother ? another : Runnable::run)
            .get();
        if (round < 2000) {
          settled = addresses.size();
        }
      }
    } finally {
      another.shutdown();
    }
    assertThat(addresses.size() - settled).isLessThan(200);
    assertThat(pool.stats().pinnedBytes()).isLessThanOrEqualTo(ARENA);
  }

  @Test
  void aDroppedBufferIsReportedAndItsBytesAreNotReused() {
    BufferPool pool = pool(PLAIN);
    try (LogCapture log = LogCapture.of("io.mkey4j.leaks", org.slf4j.event.Level.WARN)) {
      PooledBuffer earlier = pool.take(640);
      earlier.close();
      long address = pool.take(640).address();
      pool.take(64).close();
      collectUntil(
          () ->
              log.lines().stream()
                  .anyMatch(
                      line -> line.contains("up to 640 bytes at 0x" + Long.toHexString(address))));
      assertThat(pool.stats().leaks()).isEqualTo(1);
      assertThat(pool.trim()).isZero();
      earlier.close();
    }
  }

  @Test
  void closingThePoolOrTheDomainEndsItsBuffersAndGrants() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    pool.take(8).close();
    List<MemoryKey> keys = new ArrayList<>();
    for (long length : new long[] {0, 100}) {
      PooledBuffer buffer = pool.take(length);
      keys.add(buffer);
    }
    keys.add(pool.take(5).grant(RW));
    domain.close();
    keys.forEach(key -> assertThatIllegalStateException().isThrownBy(key::lkey));
    assertThatIllegalStateException().isThrownBy(() -> pool.take(8));
    ((Lease) keys.get(1)).close();
    assertThat(pool.stats().pinnedBytes()).isZero();
  }

  @Test
  void threadsThatHandBuffersOnNeverShareBytesAndStayWithinTheLimit() throws Exception {
    BufferPool pool = pool(PLAIN.with("pool.max_bytes", "4m"));
    record Stamped(PooledBuffer buffer, long stamp) {}
    BlockingQueue<Stamped> handed = new ArrayBlockingQueue<>(16);
    ExecutorService threads = Executors.newFixedThreadPool(6);
    closing(threads::shutdown);
    List<Callable<Void>> work =
        IntStream.range(0, 6)
            .<Callable<Void>>mapToObj(
                seed ->
                    () -> {
                      Random random = new Random(seed);
                      for (int step = 0; step < 5000; step++) {
                        PooledBuffer buffer =
                            pool.take(16 + random.nextInt(1 << random.nextInt(17)));
                        ByteBuffer view = buffer.view();
                        Stamped mine = new Stamped(buffer, (long) seed << 32 | step);
                        view.putLong(0, mine.stamp).putLong(view.limit() - 8, mine.stamp);
                        for (Stamped older; !handed.offer(mine); ) {
                          if ((older = handed.poll()) != null) {
                            ByteBuffer theirs = older.buffer.view();
                            assertThat(
                                    List.of(theirs.getLong(0), theirs.getLong(theirs.limit() - 8)))
                                .containsOnly(older.stamp);
                            older.buffer.close();
                          }
                        }
                        if (step % 500 == 0) {
                          pool.trim();
                        }
                      }
                      return null;
                    })
            .toList();
    for (Future<Void> done : threads.invokeAll(work)) {
      done.get();
    }
    handed.forEach(left -> left.buffer.close());
    assertThat(pool.stats().liveBytes()).isZero();
    assertThat(pool.trim()).isIn(2L * MIB, 4L * MIB);
  }

  private BufferPool pool(Settings settings) {
    return closing(domain(settings).pool(RW));
  }

  private static List<Long> countsOf(BufferPool pool) {
    PoolStats stats = pool.stats();
    return List.of(
        stats.arenas(), stats.pinnedBytes(), stats.liveBuffers(), stats.liveBytes(), stats.takes());
  }
}
