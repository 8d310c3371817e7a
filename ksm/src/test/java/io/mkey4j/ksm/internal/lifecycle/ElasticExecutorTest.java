package io.mkey4j.ksm.internal.lifecycle;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Phaser;
import org.junit.jupiter.api.Test;

class ElasticExecutorTest {
  private static final int TASKS = 16;

  // From the second burst on, no more threads may start, so the idle ones must wake.
  @Test
  void tasksThatWaitForEachOtherAllRunOnNewThreadsAndOnIdleOnes() throws InterruptedException {
    DomainThreads threads = new DomainThreads();
    Timer timer = new Timer(threads.named("timer"));
    ElasticExecutor executor = new ElasticExecutor(threads.named("test"), TASKS, timer, false);

    // An idle thread looks at the queue each second anyway, so this many would time out.
    for (int burst = 0; burst < 150; burst++) {
      Phaser together = new Phaser(TASKS);
      CountDownLatch ended = new CountDownLatch(TASKS);
      for (int task = 0; task < TASKS; task++) {
        executor.execute(
            () -> {
              together.arriveAndAwaitAdvance();
              ended.countDown();
            });
      }
      assertThat(ended.await(30, SECONDS)).isTrue();
    }
    executor.shutDown();
    timer.shutDown();
  }
}
