package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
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
          keys.forEach(key -> closed.add(isDead(key) ? "dead" : "alive"));
          closed.add("newer");
          throw new IOException("which stops nothing");
        });
    assertThat(domain.dump().lines())
        .anyMatch(line -> line.matches(".*GrantScope.*client.+7.*keys=2.*"));

    scope.close();

    assertThat(closed).containsExactly("dead", "dead", "newer", "older");
    assertThat(scope.whenEnded()).isCompleted();
    assertThat(List.of(scope.isOpen(), scope.hasExpired())).containsOnly(false);
    assertThat(readAll(buffer.remote())).hasSize(64);
    assertThatIllegalStateException().isThrownBy(scope::renew).withMessageContaining("is closed");
    assertThatIllegalStateException().isThrownBy(() -> scope.grant(buffer, RW));
    assertThatIllegalStateException().isThrownBy(() -> scope.own(() -> closed.add("late")));
    assertThat(closed).endsWith("late");
  }

  @Test
  void aDeadlineEndsItsKeysAndThoseOfWhatItOwns() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    PooledBuffer buffer = pool.take(64);
    List<RemoteKey> keys = new ArrayList<>();
    GrantScope scope =
        expiring(
            domain,
            open -> {
              keys.add(open.grant(buffer, RW).remote());
              keys.add(open.own(pool.take(8)).remote());
            });

    scope.whenEnded().join();

    assertThat(keys).hasSizeGreaterThan(1).allMatch(this::isDead);
    assertThat(readAll(buffer.remote())).hasSize(64);
    assertThat(scope.hasExpired()).isTrue();
    assertThatIllegalStateException()
        .isThrownBy(scope::renew)
        .withMessageContaining("passed its deadline");
  }

  @Test
  void renewingCarriesItPastItsFirstDeadline() {
    KeyDomain domain = domain(PLAIN);
    PooledBuffer buffer = domain.pool(RW).take(64);
    // After a stall of the machine that is longer than the timeout, it starts again with a longer
    // one.
    for (Duration timeout = Duration.ofMillis(200); ; timeout = timeout.multipliedBy(2)) {
      assertThat(timeout).isLessThan(Duration.ofMinutes(1));
      try (GrantScope renewed = domain.scope("renewed", timeout)) {
        RemoteKey key = renewed.grant(buffer, RW).remote();
        CompletableFuture<Void> later = domain.scope("silent", timeout).whenEnded();
        while (!later.isDone()) {
          renewed.renew();
          domain.scope("tick", Duration.ofMillis(10)).whenEnded().join();
        }
        boolean dead = isDead(key);
        renewed.renew();
        assertThat(dead).isFalse();
        return;
      } catch (IllegalStateException stalled) {
        assertThat(stalled).hasMessageMatching(".*(passed its deadline|is closed)");
      }
    }
  }

  @Test
  void theKeysOfWhatItOwnsCountAgainstItsLimit() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    GrantScope scope = domain.scope("greedy", LONG, 2);
    PooledBuffer early = pool.take(8);
    early.remote();
    scope.own(early);
    PooledBuffer second = scope.own(pool.take(8));
    Grant grant = scope.grant(second, RW);

    failure(Reason.LIMIT, second::remote);
    failure(Reason.LIMIT, () -> second.grant(RW));
    PooledBuffer tooMany = pool.take(8);
    RemoteKey refused = tooMany.remote();
    failure(Reason.LIMIT, () -> scope.own(tooMany));

    assertThat(isDead(refused)).isTrue();
    assertThat(pool.stats().liveBuffers()).isEqualTo(2);
    grant.close();
    assertThat(readAll(second.remote())).hasSize(8);
  }

  @Test
  void itLimitsBytesAndCountsThoseThatItOwnsOnce() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    GrantScope scope = domain.scope("large", LONG, 100, 1000);
    PooledBuffer owned = scope.own(pool.take(600));
    PooledBuffer other = pool.take(500);
    scope.grant(owned, RW);
    owned.remote();
    scope.grant(other, 0, 400, RW);

    assertThat(failure(Reason.LIMIT, () -> scope.grant(other, 0, 1, RW)))
        .hasMessageContainingAll("large", "1000");
    failure(Reason.LIMIT, () -> scope.own(pool.take(1)));

    assertThat(pool.stats().liveBuffers()).isEqualTo(2);
    owned.close();
    assertThat(readAll(scope.grant(other, RW).remote())).hasSize(500);
    assertThatIllegalArgumentException().isThrownBy(() -> domain.scope("none", LONG, 1, 0));
  }

  @Test
  void aConnectionThatItOwnsDoesNotKeepItsDomainFromClosing() {
    KeyDomain domain = domain(PLAIN);
    GrantScope scope = domain.scope("client", LONG);
    Connection connection = scope.own(Connection.open(domain.protectionDomain()));
    CountDownLatch finish = new CountDownLatch(1);
    scope.own(() -> await(finish));

    domain.close();

    assertThatIllegalStateException().isThrownBy(connection::address);
    finish.countDown();
    scope.whenEnded().join();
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
      Deque<RemoteKey> given = new ConcurrentLinkedDeque<>();
      CompletableFuture<Throwable> stopped =
          CompletableFuture.supplyAsync(
              () ->
                  catchThrowable(
                      () -> {
                        for (int i = 0; i < 200; i++) {
                          given.add(scope.grant(buffer, RW).remote());
                          granting.countDown();
                        }
                        scope.whenEnded().join();
                        scope.renew();
                      }));
      await(granting);
      scope.close();
      assertThat(stopped.join()).isInstanceOf(IllegalStateException.class);
      assertThat(domain.stats().keysRevoked().count()).isEqualTo(domain.stats().keysMade().count());
      // A refusal is slow on a real device, and the last keys are those that raced.
      List<RemoteKey> all = List.copyOf(given);
      assertThat(all.subList(Math.max(0, all.size() - 2), all.size()))
          .isNotEmpty()
          .allMatch(this::isDead);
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
    void manyScopesShareOneTimer() {
      KeyDomain domain = domain(PLAIN);
      int threads = Thread.activeCount();
      List<GrantScope> idle =
          IntStream.range(0, 100_000).mapToObj(i -> domain.scope("idle", LONG)).toList();
      assertThat(Thread.activeCount() - threads).isLessThanOrEqualTo(1);
      assertThat(domain.stats().scopes()).isEqualTo(100_000);

      idle.stream().skip(1).forEach(GrantScope::close);
      domain.close();

      assertThat(idle.get(0).whenEnded()).isCompleted();
    }
  }

  private boolean isDead(RemoteKey key) {
    return isRefused(() -> readAll(key));
  }

  private byte[] readAll(RemoteKey key) {
    return rig().peer().read(key.rkey(), key.iova(), (int) key.length());
  }
}
