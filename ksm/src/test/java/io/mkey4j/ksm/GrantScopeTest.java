package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("contract")
class GrantScopeTest extends OnRig {
  private static final Duration LONG = Duration.ofHours(1);

  @Test
  void closingEndsItsKeysBeforeWhatItOwnsAndLeavesTheBytes() {
    KeyDomain domain = domain(PLAIN);
    PooledBuffer buffer = domain.pool(RW).take(64);
    OwnedMemory memory = domain.allocate(4096, RW);
    GrantScope scope = domain.scope("client\n7", LONG);
    List<RemoteKey> keys =
        List.of(
            scope.grant(buffer, RW).remote(),
            scope.grant(memory, 8, 16, Access.REMOTE_READ).remote());
    keys.forEach(key -> assertThat(readAll(key)).containsOnly(0));
    List<String> closed = new ArrayList<>();
    scope.own(() -> closed.add("older"));
    scope.own(
        () -> {
          keys.forEach(key -> assertRefused(() -> readAll(key)));
          closed.add("newer");
          throw new IOException("which stops nothing");
        });
    assertThat(domain.dump().lines())
        .anyMatch(line -> line.matches(".*GrantScope.*client.+7.*keys=2.*"));

    scope.close();

    assertThat(closed).containsExactly("newer", "older");
    assertThat(scope.whenEnded()).isCompleted();
    assertThat(List.of(scope.isOpen(), scope.hasExpired())).containsOnly(false);
    assertThat(readAll(buffer.remote())).hasSize(64);
    assertThatIllegalStateException().isThrownBy(scope::renew).withMessageContaining("is closed");
    assertThatIllegalStateException().isThrownBy(() -> scope.grant(buffer, RW));
    assertThatIllegalStateException().isThrownBy(() -> scope.own(() -> closed.add("late")));
    assertThat(closed).endsWith("late");
  }

  @Test
  void aDeadlineEndsItUnlessItIsRenewed() {
    KeyDomain domain = domain(PLAIN);
    PooledBuffer buffer = domain.pool(RW).take(64);
    readAll(buffer.remote());
    Duration timeout = Duration.ofSeconds(rig().name().equals("softroce") ? 6 : 2);
    GrantScope renewed = domain.scope("renewed", timeout);
    RemoteKey kept = renewed.grant(buffer, RW).remote();
    GrantScope silent = domain.scope("silent", timeout);
    RemoteKey lost = silent.grant(buffer, RW).remote();

    // Its first deadline came before the silent one's.
    for (CompletableFuture<Void> ended = silent.whenEnded(); !ended.isDone(); ) {
      renewed.renew();
      domain.scope("tick", Duration.ofMillis(50)).whenEnded().join();
    }

    assertThat(readAll(kept)).hasSize(64);
    assertRefused(() -> readAll(lost));
    assertThat(silent.hasExpired()).isTrue();
    assertThatIllegalStateException()
        .isThrownBy(silent::renew)
        .withMessageContaining("passed its deadline");
    renewed.close();
  }

  @Test
  void aKeyThatClosesEarlierMakesRoomUnderTheLimit() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    GrantScope scope = domain.scope("greedy", LONG, 2);
    PooledBuffer buffer = pool.take(8);
    PooledBuffer other = pool.take(8);
    Grant first = scope.grant(buffer, RW);
    scope.grant(other, RW);

    assertThat(failure(Reason.LIMIT, () -> scope.grant(buffer, RW)))
        .hasMessageContainingAll("greedy", "2 keys");
    first.close();
    other.close();
    assertThatIllegalArgumentException().isThrownBy(() -> scope.grant(buffer, 4, 8, RW));
    assertThat(List.of(scope.grant(buffer, RW), scope.grant(buffer, RW)))
        .allSatisfy(key -> assertThat(readAll(key.remote())).hasSize(8));
    assertThatIllegalArgumentException().isThrownBy(() -> domain.scope("none", Duration.ZERO));
  }

  @Test
  void closingRacesWithGrantsAndLeavesNoKey() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    for (int round = 0; round < 30; round++) {
      PooledBuffer buffer = pool.take(8);
      GrantScope scope = domain.scope("racing", LONG);
      CountDownLatch granting = new CountDownLatch(1);
      CompletableFuture<Throwable> stopped =
          CompletableFuture.supplyAsync(
              () ->
                  catchThrowable(
                      () -> {
                        for (int i = 0; i < 200; i++) {
                          scope.grant(buffer, RW);
                          granting.countDown();
                        }
                        scope.whenEnded().join();
                        scope.renew();
                      }));
      await(granting);
      scope.close();
      assertThat(stopped.join()).isInstanceOf(IllegalStateException.class);
      assertThat(domain.stats().keysRevoked().count()).isEqualTo(domain.stats().keysMade().count());
      buffer.close();
    }
  }

  /** What only the simulator can count or break. */
  static class OnSimulatorTest extends OnRig {
    @Test
    void itsKeysAreRevokedAsOneBatch() {
      SimulatedDevice device = simulate(SimulatedDevice.builder());
      KeyDomain domain = domain(PLAIN.with("ksm.grants", "auto"));
      BufferPool pool = domain.pool(RW);
      GrantScope scope = domain.scope("many", LONG);
      IntStream.range(0, 100).forEach(i -> scope.grant(pool.take(8), RW));
      long requests = device.keyRequests();
      long batches = device.keyRequestBatches();

      scope.close();

      assertThat(device.keyRequests() - requests).isEqualTo(100);
      assertThat(device.keyRequestBatches() - batches).isOne();
    }

    @Test
    void whatItOwnsOutlastsAKeyThatCannotBeRevokedYet() {
      SimulatedDevice device = simulate(SimulatedDevice.builder().devx(false));
      KeyDomain domain = domain(PLAIN);
      BufferPool pool = domain.pool(RW);
      GrantScope scope = domain.scope("stuck", LONG);
      scope.grant(scope.own(pool.take(8)), RW);
      device.onRelease((address, length) -> LibcAbi.EBUSY);

      assertThatThrownBy(scope::close).isInstanceOf(RdmaException.class);
      assertThat(scope.whenEnded()).isNotDone();
      assertThat(pool.stats().liveBuffers()).isOne();

      device.onRelease((address, length) -> 0);
      scope.whenEnded().join();
      assertThat(pool.stats().liveBuffers()).isZero();
    }

    @Test
    void aSlowOwnerDelaysNoOtherScopeAndManyScopesShareOneTimer() {
      KeyDomain domain = domain(PLAIN);
      int threads = Thread.activeCount();
      List<GrantScope> idle =
          IntStream.range(0, 100_000).mapToObj(i -> domain.scope("idle", LONG)).toList();
      assertThat(Thread.activeCount() - threads).isLessThanOrEqualTo(1);
      CountDownLatch closing = new CountDownLatch(1);
      CountDownLatch finish = new CountDownLatch(1);
      domain
          .scope("slow", Duration.ofSeconds(1))
          .own(
              () -> {
                closing.countDown();
                await(finish);
              });
      await(closing);

      domain.scope("next", Duration.ofMillis(1)).whenEnded().join();

      finish.countDown();
      assertThat(domain.stats().scopes()).isEqualTo(100_000);
      idle.stream().skip(1).forEach(GrantScope::close);
      domain.close();
      assertThat(idle.get(0).whenEnded()).isCompleted();
    }
  }

  private byte[] readAll(RemoteKey key) {
    return rig().peer().read(key.rkey(), key.iova(), (int) key.length());
  }
}
