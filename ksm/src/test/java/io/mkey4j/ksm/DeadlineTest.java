package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RemoteKey;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Whatever else is stalled, keys end at their deadline. Each stall lasts until the test is over.
 */
class DeadlineTest extends OnRig {
  private static final int STALLED_CALLBACKS = 40;

  private final CountDownLatch over = new CountDownLatch(1);
  private SimulatedDevice device;

  @AfterEach
  void endTheStalls() {
    over.countDown();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void withEveryWorkerManyCallbacksAndARegistrationStalled(boolean devx) {
    KeyDomain domain = open(devx);
    BufferPool pool = domain.pool(RW);
    PooledBuffer buffer = pool.take(8);
    buffer.remote();
    long slow = untouched(MIB).address();
    CountDownLatch stalled = new CountDownLatch(4 + STALLED_CALLBACKS + 1);
    device.onRegister((address, length) -> address == slow ? stall(stalled) : 0);
    IntStream.range(0, 4).forEach(i -> domain.registerAsync(Request.of(slow, MIB, RW)));
    for (int i = 0; i < STALLED_CALLBACKS; i++) {
      expiring(domain, scope -> scope.own(stallsInTheBackground(stalled)));
    }
    domain.cache().addListener(event -> stall(stalled));
    domain.cache().acquire(buffer.address(), 8, RW).close();
    await(stalled);

    List<RemoteKey> keys = new ArrayList<>();
    GrantScope scope =
        expiring(
            domain,
            open -> {
              keys.add(open.grant(buffer, RW).remote());
              keys.add(open.own(pool.take(8)).remote());
            });

    scope.whenEnded().join();
    assertThat(keys).allMatch(this::isDead);
  }

  @Test
  void theKeysOfAllThatItOwnsEndBeforeTheirTurnToClose() {
    KeyDomain domain = open(true);
    KeyDomain tenant = closing(KeyDomain.on(rig().pd(), PLAIN));
    BufferPool pool = domain.pool(RW);
    OwnedMemory memory = domain.allocate(8, RW);
    List<RemoteKey> keys = new ArrayList<>();
    CountDownLatch stalled = new CountDownLatch(1);
    expiring(
        domain,
        scope -> {
          keys.clear();
          PooledBuffer buffer = scope.own(pool.take(8));
          keys.add(buffer.remote());
          keys.add(buffer.on(tenant).remote());
          keys.add(scope.own(memory.grant(0, 8, RW)).remote());
          keys.add(scope.own(domain.allocate(8, RW)).remote());
          keys.add(scope.own(domain.pool(RW)).take(8).remote());
          keys.add(
              scope.own(domain.scope("inner", Duration.ofHours(1))).grant(memory, RW).remote());
          scope.own(stallsInTheBackground(stalled));
        });

    await(stalled);

    awaitUntil(() -> keys.stream().allMatch(this::isDead));
    assertThat(pool.stats().liveBuffers())
        .as("a stalled socket may still write to it")
        .isPositive();
  }

  @Test
  void aGrantOrAReleaseOfItsOwnThatIsStalledDelaysNoOtherKey() {
    KeyDomain domain = open(false);
    BufferPool pool = domain.pool(RW);
    PooledBuffer small = pool.take(8);
    PooledBuffer slowToMake = pool.take(100);
    PooledBuffer slowToRelease = pool.take(200);
    CountDownLatch stalled = new CountDownLatch(2);
    device.onRegister((address, length) -> length == 100 ? stall(stalled) : 0);
    device.onRelease((address, length) -> length == 200 ? stall(stalled) : 0);
    List<RemoteKey> keys = new ArrayList<>();
    GrantScope scope =
        expiring(
            domain,
            open -> {
              keys.add(open.grant(small, RW).remote());
              open.grant(slowToRelease, RW);
              keys.add(open.grant(small, RW).remote());
              Thread maker = new Thread(new FutureTask<>(() -> open.grant(slowToMake, RW)));
              maker.start();
              awaitUntil(() -> stalled.getCount() < 2 || !maker.isAlive());
              open.renew();
            });

    await(stalled);

    awaitUntil(() -> keys.stream().allMatch(this::isDead));
    assertThat(scope.whenEnded()).isNotDone();
    over.countDown();
    scope.whenEnded().join();
  }

  @Test
  void aLossIsToldToEachAlthoughAnotherIsStalled() {
    KeyDomain domain = open(true);
    CountDownLatch told = new CountDownLatch(3);
    IntStream.range(0, 3).forEach(i -> closing(domain.whenLost().thenRun(() -> stall(told))::join));

    device.lose();

    await(told);
  }

  private KeyDomain open(boolean devx) {
    device = simulate(SimulatedDevice.builder().devx(devx));
    return domain(PLAIN);
  }

  // One that comes too late is closed at once, on the test's own thread.
  private AutoCloseable stallsInTheBackground(CountDownLatch stalled) {
    Thread test = Thread.currentThread();
    return () -> {
      if (!Thread.currentThread().equals(test)) {
        stall(stalled);
      }
    };
  }

  private int stall(CountDownLatch stalled) {
    stalled.countDown();
    await(over);
    return 0;
  }

  private boolean isDead(RemoteKey key) {
    return isRefused(() -> device.read(key.rkey(), key.iova(), 1));
  }
}
