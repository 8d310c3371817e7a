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
  private final Mapping memory = random(4 * MIB);
  private KeyDomain domain;

  abstract void failNextRequest();

  /** Fails at least the next three. */
  abstract void failManyRequests();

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
      try (Grant grant = made / 300 % 2 == 0 ? pool.grant(0, 8, RW) : gathered(pool, 0)) {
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
  void aFailedBindGivesACreatedKeyAndTheNextIsPooledAgain() {
    Registration pool = pool();
    Grant bystander = pool.grant(50, 8, RW);
    failNextRequest();

    assertFallsBack(() -> pool.grant(5, MIB + 9, RW), 5, "ibv_wc_status 6");

    assertThat(rig().liveKeys()).as("joining, pooled and created").isEqualTo(3);
    assertShowsExactly(bystander, memory, 50);
    assertThat(pool.grant(0, 8, RW).explain()).contains("bound by a work request");
  }

  @Test
  void aKeyWhoseInvalidationFailsIsDestroyed() {
    Registration pool = pool();
    Grant bystander = pool.grant(50, 8, RW);
    Grant grant = pool.grant(5, MIB + 9, RW);
    RemoteKey revoked = grant.remote();
    failNextRequest();

    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN)) {
      grant.close();
      assertThat(log.lines()).singleElement().asString().contains("destroyed", "ibv_wc_status 6");
    }

    assertDead(revoked);
    assertThat(rig().liveKeys()).as("the joining key and the bystander").isEqualTo(2);
    assertShowsExactly(bystander, memory, 50);
    assertThat(pool.grant(0, 8, RW).explain()).contains("bound by a work request");
  }

  @Test
  void whenTheQueueStaysBrokenEveryKeyIsDestroyed() {
    Registration pool = pool();
    List<Grant> open = IntStream.range(0, 3).mapToObj(at -> pool.grant(at, 8, RW)).toList();
    List<RemoteKey> revoked = open.stream().map(Grant::remote).toList();

    failManyRequests();
    open.forEach(Grant::close);

    revoked.forEach(this::assertDead);
    assertThat(rig().liveKeys()).as("the joining key").isEqualTo(1);
    assertShowsExactly(pool.grant(3, 8, RW), memory, 3);
  }

  @ParameterizedTest
  @ValueSource(longs = {0, 77, 0x3fed_cba9_8765_4321L})
  void aPooledKeyStartsAtAnyIova(long iova) {
    Registration pool = pool();
    for (int length : new int[] {8, 2 * MIB}) {
      Grant grant = pool.rebased(3, length, RW, iova);

      assertThat(grant.explain()).contains("bound by a work request");
      assertThat(grant.iova()).isEqualTo(iova);
      assertShowsExactly(grant, memory, 3);
    }
  }

  @Test
  void underAutoKeysArePooledOnceTheTrialHasPassed() {
    Grant grant = pool("auto").grant(3, 8, RW);

    assertThat(grant.explain()).contains("bound by a work request");
    assertShowsExactly(grant, memory, 3);
  }

  @Test
  void underAutoAFailedTrialLeavesKeysToFirmware() {
    Registration pool = pool("auto");
    failNextRequest();

    assertFallsBack(() -> pool.grant(3, 8, RW), 3, "the trial of a pooled key failed");

    assertThat(pool.grant(3, 8, RW).explain()).contains("the trial of a pooled key failed");
  }

  @Test
  void threadsShareTheQueueThroughAFailure() {
    Registration pool = pool();
    CountDownLatch started = new CountDownLatch(4);
    CountDownLatch armed = new CountDownLatch(1);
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
                              revoked = grant.remote();
                            }
                            assertDead(revoked);
                            if (i == 0) {
                              started.countDown();
                              // Or all might be done before the failure is due.
                              await(armed);
                            }
                          }
                        },
                        task -> new Thread(task).start()))
            .toList();
    await(started);
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN)) {
      failNextRequest();
      armed.countDown();
      threads.forEach(CompletableFuture::join);
      assertThat(log.lines()).singleElement().asString().contains("ibv_wc_status 6");
    }
    assertThat(pool.grant(0, 8, RW).explain()).contains("bound by a work request");
  }

  private Grant gathered(Registration pool, long offset) {
    return domain.gather(List.of(Piece.of(pool, offset, 8)), RW, 0);
  }

  private Registration pool() {
    return pool("pooled");
  }

  private Registration pool(String grants) {
    domain = domain(CHUNKED.withStrict("ksm.grants", grants));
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
      assertThat(log.lines()).anyMatch(line -> line.contains(why));
    }
  }
}
