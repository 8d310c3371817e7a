package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.RemoteKey;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What only pooled grants promise. Each subclass runs it on one model. */
abstract class PooledGrantsTest extends OnRig {
  private static final Settings POOLED = CHUNKED.withStrict("ksm.grants", "pooled");

  private final Mapping memory = random(4 * MIB);
  private KeyDomain domain;

  abstract void failNextRequest();

  abstract void failNextTwoRequests();

  @Test
  void onceWarmNoGrantMakesAFirmwareCommand() {
    Registration pool = pool();
    RevocationTest.churn(pool, new Random(1), 1, 1500);
    long created = rig().keysCreated();
    long live = rig().liveKeys();

    RevocationTest.churn(pool, new Random(2), 1, 20_000);

    assertThat(rig().keysCreated()).isEqualTo(created);
    assertThat(rig().liveKeys())
        .as("five pooled keys and the joining one")
        .isEqualTo(live)
        .isEqualTo(6);
    assertThat(domain.stats().keys()).isEqualTo(1);
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 300, 5000})
  void noRkeyComesBackWithinTheWindowHoweverManyAreOpen(int mostOpen) {
    RevocationTest.churn(pool(), new Random(mostOpen), mostOpen, 12_000);
  }

  @Test
  void pooledAndCreatedKeysDoNotTakeEachOthersValues() {
    Registration pool = pool();
    Map<Integer, Integer> revokedAt = new HashMap<>();
    for (int made = 0; made < 6000; made++) {
      // Runs of one kind use up an index's tags, and the trimming hands that index to the other.
      try (Grant grant = made / 300 % 2 == 0 ? pool.grant(0, 8, RW) : pool.rebased(0, 8, RW, 77)) {
        assertThat(made - revokedAt.getOrDefault(grant.rkey(), -9999)).isGreaterThan(1024);
        revokedAt.put(grant.rkey(), made);
      }
      if (made % 600 == 299) {
        ((Domain) domain).hca().pool().trim();
      }
    }
  }

  @Test
  void aSecondCloseLeavesTheNextHolderAlone() {
    Registration pool = pool();
    Grant first = pool.grant(0, 8, RW);
    RemoteKey revoked = first.remote();
    first.close();
    Grant next = pool.grant(100, 8, RW);

    first.close();

    assertThat(next.rkey() >>> 8).isEqualTo(revoked.rkey() >>> 8);
    assertShowsExactly(next, memory, 100);
    assertDead(revoked);
  }

  @Test
  void aFailedBindOrInvalidationIsRepeatedOnAFreshQueue() {
    Registration pool = pool();
    Grant bystander = pool.grant(50, 8, RW);
    failNextRequest();
    Grant grant = pool.grant(5, MIB + 9, RW);
    assertShowsExactly(grant, memory, 5);
    RemoteKey revoked = grant.remote();

    failNextRequest();
    grant.close();

    assertDead(revoked);
    assertShowsExactly(bystander, memory, 50);
    assertThat(pool.grant(0, 8, RW).explain()).contains("bound by a work request");
  }

  @Test
  void whenTheQueueStaysBrokenKeysAreDestroyedAndGrantsGoOnVisibly() {
    Registration pool = pool();
    List<Grant> open = List.of(pool.grant(0, 8, RW), pool.grant(8, 8, RW));
    List<RemoteKey> revoked = open.stream().map(Grant::remote).toList();

    failNextTwoRequests();
    open.forEach(Grant::close);

    revoked.forEach(this::assertDead);
    assertThat(rig().liveKeys()).as("the joining key").isEqualTo(1);
    assertFallsBack(() -> pool.grant(3, 8, RW), 3, "ibv_wc_status 6");
  }

  @Test
  void aBindThatFailsTwiceGivesACreatedKey() {
    Registration pool = pool();
    failNextTwoRequests();

    assertFallsBack(() -> pool.grant(3, 8, RW), 3, "ibv_wc_status 6");
    assertThat(rig().liveKeys()).isEqualTo(2);
  }

  @Test
  void whatAPooledKeyCannotExpressIsCreated() {
    Registration pool = pool();

    assertFallsBack(() -> pool.rebased(3, 8, RW, 77), 3, "own iova or at 0");
    assertFallsBack(() -> domain.gather(List.of(Piece.of(pool, 9, 8)), RW, 0), 9, "cannot gather");
    assertThat(pool.rebased(3, 2 * MIB, RW, 0).explain()).contains("bound by a work request");
  }

  @Test
  void threadsShareTheQueueThroughAFailure() {
    Registration pool = pool();
    CountDownLatch started = new CountDownLatch(4);
    List<CompletableFuture<Void>> threads =
        IntStream.range(0, 4)
            .mapToObj(
                thread ->
                    CompletableFuture.runAsync(
                        () -> {
                          for (int i = 0; i < 500; i++) {
                            RemoteKey revoked;
                            try (Grant grant = pool.grant(thread * 1000L + i, 8, RW)) {
                              assertThat(read(grant, 0, 8))
                                  .isEqualTo(memory.get(thread * 1000L + i, 8));
                              assertThat(grant.explain()).contains("bound by a work request");
                              revoked = grant.remote();
                            }
                            assertDead(revoked);
                            if (i == 0) {
                              started.countDown();
                            }
                          }
                        },
                        task -> new Thread(task).start()))
            .toList();
    await(started);
    failNextRequest();
    threads.forEach(CompletableFuture::join);
  }

  private Registration pool() {
    domain = domain(POOLED);
    return domain.register(memory.address(), 4 * MIB, RW);
  }

  private void assertDead(RemoteKey key) {
    assertRefused(() -> rig().peer().read(key.rkey(), key.iova(), 1));
  }

  private void assertFallsBack(Supplier<Grant> make, long offset, String why) {
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN)) {
      Grant grant = make.get();
      assertShowsExactly(grant, memory, offset);
      assertThat(grant.explain()).contains("created by firmware", why);
      assertThat(log.lines())
          .anyMatch(line -> line.contains("ksm.grants is pooled") && line.contains(why));
    }
  }
}
