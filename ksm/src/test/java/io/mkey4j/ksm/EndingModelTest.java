package io.mkey4j.ksm;

import io.mkey4j.ksm.EndingRound.Keys;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Threads and callbacks make and end things at random, against a model of what must be alive and
 * what must be dead. A seed fixes each thread's choices, but not how the threads interleave.
 */
class EndingModelTest {
  private static final long FIRST_SEED = Long.getLong("testbed.seed", 0);
  private static final int ROUNDS = Integer.getInteger("testbed.rounds", 12);

  /** So many rounds share the wait for the janitor's retries and for idle threads. */
  private static final int BATCH = 24;

  // Each wait has a limit of its own, whatever the number of rounds.
  @Timeout(value = 1, unit = TimeUnit.DAYS)
  @ParameterizedTest
  @EnumSource
  void aKeyLivesUntilItsEndBeginsAndIsDeadOnceThatIsReported(Keys keys) throws Exception {
    Set<Thread> earlier = Thread.getAllStackTraces().keySet();
    for (int first = 0; first < ROUNDS; first += BATCH) {
      List<EndingRound> rounds = new ArrayList<>();
      for (int i = first; i < Math.min(ROUNDS, first + BATCH); i++) {
        EndingRound round = new EndingRound(keys, FIRST_SEED + i);
        round.play();
        rounds.add(round);
      }
      for (EndingRound round : rounds) {
        round.finish();
      }
      EndingModel.eventually(() -> threadsSince(earlier));
      // A callback may have failed late.
      rounds.forEach(EndingRound::throwFailure);
    }
  }

  private static List<String> threadsSince(Set<Thread> earlier) {
    List<String> names =
        Thread.getAllStackTraces().keySet().stream()
            .filter(each -> !earlier.contains(each))
            .map(Thread::getName)
            .filter(name -> name.startsWith("mkey4j-"))
            .toList();
    // It watches the views of closed memory until they are collected.
    if (names.equals(List.of("mkey4j-reaper"))) {
      System.gc();
    }
    return names;
  }
}
