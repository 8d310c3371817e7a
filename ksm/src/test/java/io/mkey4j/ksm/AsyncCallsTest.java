package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The calls that do not wait. */
@Tag("contract")
class AsyncCallsTest extends OnRig {
  @Test
  void aBlockOfAFileIsServedAndRevoked(@TempDir Path folder) throws IOException {
    Path file = Files.write(folder.resolve("data"), new byte[] {1, 2, 3});
    FileCache files = domain(PLAIN).files();
    Lease block = files.acquireAsync(file, 1, 2).join();
    RemoteKey key = block.remoteAsync().join();
    assertThat(block.remoteAsync()).isCompletedWithValue(key);
    assertThat(read(block, 0, 2)).containsExactly(2, 3);

    CompletableFuture<Void> dead = block.closeAsync();
    assertThatIllegalStateException().isThrownBy(block::lkey);
    dead.join();
    assertDead(key);
    assertThat(block.closeAsync()).isCompleted();
    assertThat(failureOf(block.remoteAsync())).isInstanceOf(IllegalStateException.class);
    assertThat(failureOf(files.acquireAsync(file, 2, 2)))
        .isInstanceOf(IllegalArgumentException.class);
  }

  @ParameterizedTest
  @ValueSource(strings = {"known", "manual"})
  void aHitIsCompleteOnReturn(String policy) {
    Mapping memory = random(64 * KIB);
    KeyDomain domain = domain(PLAIN.with("cache.policy", policy));
    Lease first = closing(domain.cache().acquireAsync(memory.address(), 64 * KIB, RW).join());
    assertShowsExactly(first, memory, 0);
    for (int i = 0; i < 3; i++) {
      CompletableFuture<Lease> hit = domain.cache().acquireAsync(memory.address(), 100, RW);
      assertThat(hit).isCompleted();
      hit.join().closeAsync().join();
    }
    assertThat(domain.cache().stats().hits()).isEqualTo(3);
    assertThat(failureOf(domain.cache().acquireAsync(memory.address(), -1, RW)))
        .isInstanceOf(IllegalArgumentException.class);
  }

  @Test
  void aScopesKeysComeAndEnd() {
    KeyDomain domain = domain(PLAIN);
    PooledBuffer buffer = closing(domain.pool(RW).takeAsync(100).join());
    OwnedMemory memory = closing(domain.allocate(100, RW));
    GrantScope scope = domain.scope("client", Duration.ofHours(1), 2);
    Grant first = scope.grantAsync(buffer, RW).join();
    RemoteKey second = scope.grantAsync(memory, 8, 8, RW).join().remote();
    assertThat(read(first, 99, 1)).containsExactly(0);
    assertThat(failureOf(scope.grantAsync(buffer, RW))).hasMessageContaining("limit of 2 keys");

    RemoteKey revoked = first.remote();
    first.closeAsync().join();
    assertDead(revoked);
    CompletableFuture<Void> ended = scope.closeAsync();
    assertThat(scope.isOpen()).isFalse();
    ended.join();
    assertDead(second);
    assertThat(scope.hasExpired()).isFalse();
  }

  @Test
  void aPoolGrowsBehindTryTakeAndFindsWhatOtherThreadsHaveClosed() {
    BufferPool pool = domain(PLAIN).poolBuilder(RW).maxBytes(64 * KIB).build();
    assertThat(pool.tryTake(64 * KIB)).isNull();
    for (int round = 0; round < 3; round++) {
      AtomicReference<PooledBuffer> taken = new AtomicReference<>();
      awaitUntil(
          () -> taken.updateAndGet(old -> old != null ? old : pool.tryTake(64 * KIB)) != null);
      assertThat(pool.tryTake(1)).isNull();
      CompletableFuture.runAsync(taken.get()::close, work -> new Thread(work).start()).join();
    }
    awaitUntil(() -> pool.stats().takes() == 3);
    assertThat(failure(RdmaException.Reason.LIMIT, () -> pool.tryTake(MIB)))
        .hasMessageContaining("larger");
  }

  @Test
  void waitersAreServedInOrderAndFailWhenThePoolCloses() {
    BufferPool pool = domain(PLAIN).poolBuilder(RW).maxBytes(64 * KIB).build();
    PooledBuffer half = pool.take(32 * KIB);
    CompletableFuture<PooledBuffer> all = pool.takeAsync(64 * KIB);
    CompletableFuture<PooledBuffer> cancelled = pool.takeAsync(64 * KIB);
    CompletableFuture<PooledBuffer> small = pool.takeAsync(100);
    assertThat(pool.tryTake(100)).as("there is room, but others came first").isNull();

    cancelled.cancel(false);
    half.close();
    PooledBuffer whole = all.join();
    assertThat(small).isNotDone();
    whole.close();
    assertThat(small.join().length()).isEqualTo(100);

    CompletableFuture<PooledBuffer> inTheWay = pool.takeAsync(64 * KIB);
    CompletableFuture<PooledBuffer> behind = pool.takeAsync(100);
    inTheWay.cancel(false);
    behind.join().close();
    CompletableFuture<PooledBuffer> never = pool.takeAsync(64 * KIB);
    pool.close();
    assertThat(failureOf(never)).isInstanceOf(IllegalStateException.class);
    small.join().close();
  }

  @Test
  void aLoopGetsAndRevokesKeysInItsOwnTasks() {
    BufferPool pool = domain(PLAIN).pool(RW);
    BlockingQueue<Runnable> loop = new LinkedBlockingQueue<>();
    for (int round = 0; round < 3; round++) {
      List<PooledBuffer> buffers = Stream.generate(() -> pool.take(100)).limit(20).toList();
      List<RemoteKey> keys =
          runUntilDone(loop, buffers.stream().map(each -> each.remoteAsync(loop::add)).toList());
      assertThat(keys).doesNotHaveDuplicates().isEqualTo(Lease.remoteAll(buffers));
      assertThat(read(buffers.get(7), 99, 1)).containsExactly(0);
      runUntilDone(loop, buffers.stream().map(each -> each.closeAsync(loop::add)).toList());
      keys.forEach(this::assertDead);
    }
  }

  @Test
  @Tag("standin")
  void aLoopStopsPollingACardThatCompletesNothing() throws InterruptedException {
    BufferPool pool = domain(PLAIN).pool(RW);
    try (PooledBuffer earlier = pool.take(100)) {
      earlier.remote();
    }
    BlockingQueue<Runnable> loop = new LinkedBlockingQueue<>();
    rig().set("HOLD", 1);
    CompletableFuture<RemoteKey> key = closing(pool.take(100)).remoteAsync(loop::add);

    loop.remove().run();
    // The silence is what is tested, and any longer one does as well.
    Thread.sleep(1);
    loop.remove().run();
    int furtherPolls = loop.size();
    rig().set("HOLD", 0);

    assertThat(furtherPolls).isZero();
    assertThat(runUntilDone(loop, List.of(key))).hasSize(1);
  }

  @Test
  void aLoopThatHasShutDownLeavesNoKey() {
    PooledBuffer buffer = domain(PLAIN).pool(RW).take(100);
    Executor shutDown =
        task -> {
          throw new RejectedExecutionException();
        };
    RemoteKey key = buffer.remoteAsync(shutDown).join();
    buffer.closeAsync(shutDown).join();
    assertDead(key);
  }

  private static <T> List<T> runUntilDone(
      BlockingQueue<Runnable> loop, List<CompletableFuture<T>> results) {
    assertThat(results).as("before the loop has run").noneMatch(CompletableFuture::isDone);
    while (!results.stream().allMatch(CompletableFuture::isDone)) {
      try {
        loop.take().run();
      } catch (InterruptedException e) {
        throw new AssertionError(e);
      }
    }
    return results.stream().map(CompletableFuture::join).toList();
  }

  private void assertDead(RemoteKey key) {
    assertRefused(() -> rig().peer().read(key.rkey(), key.iova(), 1));
  }

  private static Throwable failureOf(CompletableFuture<?> result) {
    return result.handle((value, failure) -> failure).join();
  }

  static class OnSimulatorTest extends OnRig {

    @Test
    void oneTurnOfALoopSharesADoorbellAndSurvivesARefusedBind() {
      SimulatedDevice card = simulate(SimulatedDevice.builder());
      KeyDomain domain = domain(PLAIN);
      BufferPool pool = domain.pool(RW);
      List<PooledBuffer> earlier = Stream.generate(() -> pool.take(100)).limit(64).toList();
      Lease.remoteAll(earlier);
      Lease.closeAll(earlier);
      BlockingQueue<Runnable> loop = new LinkedBlockingQueue<>();
      long doorbells = card.keyRequestBatches();

      List<PooledBuffer> buffers = Stream.generate(() -> pool.take(100)).limit(64).toList();
      runUntilDone(loop, buffers.stream().map(each -> each.remoteAsync(loop::add)).toList());
      runUntilDone(loop, buffers.stream().map(each -> each.closeAsync(loop::add)).toList());
      assertThat(card.keyRequestBatches() - doorbells).isEqualTo(2);

      card.failKeyRequest(1);
      PooledBuffer refused = closing(pool.take(100));
      runUntilDone(loop, List.of(refused.remoteAsync(loop::add)));
      RemoteKey key = refused.remote();
      assertThat(rig().peer().read(key.rkey(), key.iova(), 1)).containsExactly(0);
      assertThat(domain.stats().keys()).isEqualTo(1);
      assertThat(domain.stats().fallbacks()).containsOnlyKeys("created_key");
    }

    @Test
    void aScopeCountsTheKeyThatALeaseHadBefore() {
      simulate(SimulatedDevice.builder());
      KeyDomain domain = domain(PLAIN);
      PooledBuffer buffer = domain.pool(RW).take(100);
      GrantScope scope = closing(domain.scope("client", Duration.ofHours(1), 1));
      buffer.remote();
      scope.own(buffer);

      assertThatThrownBy(() -> buffer.grant(RW)).hasMessageContaining("limit of 1 keys");
    }

    @Test
    void bytesAreReusedOnlyOnceTheKeyIsDead() {
      SimulatedDevice card = simulate(SimulatedDevice.builder().devx(false));
      BufferPool pool = domain(PLAIN).poolBuilder(RW).maxBytes(64 * KIB).build();
      PooledBuffer buffer = pool.take(64 * KIB);
      buffer.remoteAsync().join();
      CountDownLatch revoking = new CountDownLatch(1);
      CountDownLatch goOn = new CountDownLatch(1);
      card.onRelease(
          (address, length) -> {
            revoking.countDown();
            await(goOn);
            return 0;
          });
      CompletableFuture<Void> dead = buffer.closeAsync();
      await(revoking);
      CompletableFuture<PooledBuffer> next = pool.takeAsync(KIB);
      assertThat(dead).isNotDone();
      assertThat(pool.stats().takes()).isEqualTo(1);
      goOn.countDown();
      dead.join();
      assertThat(closing(next.join()).iova()).isEqualTo(buffer.iova());
    }

    @Test
    void whatWasPinnedForACancelledCallServesNobodyAndIsReleased() {
      SimulatedDevice card = simulate(SimulatedDevice.builder());
      KeyDomain domain = domain(PLAIN);
      long address = random(MIB).address();
      CountDownLatch pinning = new CountDownLatch(1);
      CountDownLatch goOn = new CountDownLatch(1);
      card.onRegister(
          (at, length) -> {
            if (pinning.getCount() > 0) {
              pinning.countDown();
              await(goOn);
            }
            return 0;
          });
      CompletableFuture<Lease> cancelled = domain.cache().acquireAsync(address, MIB, RW);
      await(pinning);
      cancelled.cancel(false);

      domain.cache().acquireAsync(address, MIB, RW).join().close();
      goOn.countDown();
      awaitUntil(() -> domain.stats().registrations() == 2 && domain.stats().regions() == 0);
    }

    @Test
    void aSlowContinuationDelaysNoOther() {
      simulate(SimulatedDevice.builder().devx(false));
      BufferPool pool = domain(PLAIN).pool(RW);
      CountDownLatch second = new CountDownLatch(1);
      List<PooledBuffer> buffers = List.of(closing(pool.take(8)), closing(pool.take(8)));
      CompletableFuture<Void> slow = new CompletableFuture<>();
      Thread caller = Thread.currentThread();
      CompletableFuture<?> unused =
          buffers
              .get(0)
              .remoteAsync()
              .thenRun(
                  () -> {
                    if (!Thread.currentThread().equals(caller)) {
                      await(second);
                    }
                    slow.complete(null);
                  });
      buffers.get(1).remoteAsync().join();
      second.countDown();
      slow.join();
    }

    @Test
    void aWaiterFailsIfNothingCanComeBackOrTheDeviceIsLost() {
      SimulatedDevice card = simulate(SimulatedDevice.builder().memlock(4 * MIB));
      BufferPool pool = domain(PLAIN).pool(RW);
      assertThat(failureOf(pool.takeAsync(8 * MIB))).hasMessageContaining("MEMLOCK");
      closing(pool.take(3 * MIB));
      assertThat(failureOf(pool.takeAsync(8 * MIB)))
          .as("it can never fit")
          .hasMessageContaining("MEMLOCK");
      CompletableFuture<PooledBuffer> waiting = pool.takeAsync(3 * MIB);
      card.lose();
      assertThat(((RdmaException) failureOf(waiting)).reason())
          .isEqualTo(RdmaException.Reason.DEVICE_LOST);
    }
  }
}
