package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RevocationTest extends OnRig {
  @ParameterizedTest
  @ValueSource(strings = {"created", "auto"})
  void noValueComesBackSoonAfterThousandsHaveClosedAtOnce(String keys) {
    simulate(SimulatedDevice.builder());
    churn(domain(PLAIN.with("ksm.grants", keys)).allocate(4096, RW), new Random(1), 8000, 40_000);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 16, 255, 256, 1500})
  void aRevokedValueIsNotEvenBrieflyMadeAgainAndAGrantCostsOneCommand(int mostOpen) {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    Registration pool = domain(CREATED).allocate(4096, RW);
    long before = device.keysCreated();
    churn(pool, new Random(mostOpen), mostOpen, 20_000);
    assertThat(device.keysCreated() - before).isBetween(20_000L, 20_400L);
    assertThat(device.liveKeys()).as("placeholders").isLessThan(20);
  }

  @ParameterizedTest
  @ValueSource(strings = {"created", "auto"})
  void placeholdersGiveWayWhenTheDeviceRunsOut(String keys) {
    SimulatedDevice device = simulate(SimulatedDevice.builder().maxKeys(8));
    KeyDomain domain = domain(PLAIN.with("ksm.grants", keys));
    Registration pool = domain.allocate(4096, RW);
    churn(pool, new Random(1), 1, 900);
    assertThat(device.liveKeys()).isPositive();

    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.WARN)) {
      List<Grant> grants = Stream.generate(() -> pool.grant(0, 8, RW)).limit(7).toList();

      failure(RdmaException.Reason.OUT_OF_KEYS, () -> pool.grant(0, 8, RW));
      grants.get(0).close();
      IntStream.range(0, 600).forEach(i -> pool.grant(0, 8, RW).close());
      assertThat(log.lines())
          .hasSize(keys.equals("auto") ? 2 : 1)
          .last()
          .asString()
          .contains("revoked rkey has come back");
    }
  }

  @RepeatedTest(25)
  void aRevokedKeyNeverReachesAGrantOfAnotherThread(RepetitionInfo repetition) {
    simulate(SimulatedDevice.builder());
    Registration pool =
        domain(repetition.getCurrentRepetition() % 2 == 0 ? CREATED : PLAIN).allocate(4096, RW);
    AtomicInteger made = new AtomicInteger();
    Map<Integer, Integer> revokedAt = new ConcurrentHashMap<>();
    Stream.generate(
            () ->
                CompletableFuture.runAsync(
                    () -> {
                      for (int i = 0; i < 4000; i++) {
                        try (Grant grant = pool.grant(0, 8, RW)) {
                          // Each other thread may have made a key and not yet counted it.
                          assertThat(
                                  made.incrementAndGet()
                                      - revokedAt.getOrDefault(grant.rkey(), -9999))
                              .isGreaterThan(1024 - 4);
                          revokedAt.put(grant.rkey(), made.get());
                        }
                      }
                    },
                    task -> new Thread(task).start()))
        .limit(4)
        .toList()
        .forEach(CompletableFuture::join);
  }

  @Test
  void anImportDoesNotTakeARevokedKeysIndex() {
    KeyDomain domain = domain(PLAIN);
    Registration pool = domain.allocate(4096, RW);
    byte[] token = pool.export(RW).token();
    RemoteKey revoked;
    try (Grant grant = pool.grant(0, 8, RW)) {
      revoked = grant.remote();
    }
    assertThat(read(domain.importKey(token), 0, 1)).containsExactly(0);
    assertRefused(() -> rig().peer().read(revoked.rkey(), revoked.iova(), 1));
  }

  /** Opens and closes grants in bursts, and fails if an rkey comes back too soon. */
  static void churn(Registration pool, Random random, int mostOpen, int grants) {
    Map<Integer, Integer> revokedAt = new HashMap<>();
    List<Grant> open = new ArrayList<>();
    for (int made = 1; made <= grants; made++) {
      Grant grant = pool.grant(0, 8, Access.REMOTE_READ);
      open.add(grant);
      assertThat(made - revokedAt.getOrDefault(grant.rkey(), -9999)).isGreaterThan(1024);
      int closing =
          made == grants ? open.size() : open.size() < mostOpen ? 0 : 1 + random.nextInt(mostOpen);
      for (; closing > 0; closing--) {
        try (Grant revoked = open.remove(random.nextInt(open.size()))) {
          revokedAt.put(revoked.rkey(), made);
        }
      }
    }
  }
}
