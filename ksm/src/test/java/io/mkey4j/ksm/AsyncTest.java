package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class AsyncTest extends OnRig {
  private final SimulatedDevice device = simulate(SimulatedDevice.builder());
  private final KeyDomain domain = domain(CHUNKED);
  private final Request request = Request.of(untouched(8 * MIB).address(), 8 * MIB, RW);
  private final CountDownLatch pinning = new CountDownLatch(1);
  private final CountDownLatch proceed = new CountDownLatch(1);
  private final Queue<Runnable> delayed = new ConcurrentLinkedQueue<>();

  @ParameterizedTest
  @ValueSource(strings = {"rejects", "drops", "delays", "runs inline", "runs twice"})
  void itCompletesWhateverTheExecutorDoes(String behaviour) {
    Request with =
        request.executor(
            task -> {
              switch (behaviour) {
                case "rejects" -> throw new RejectedExecutionException();
                case "delays" -> delayed.add(task);
                case "runs inline" -> task.run();
                case "runs twice" -> {
                  task.run();
                  task.run();
                }
                default -> {}
              }
            });
    domain.register(with).close();
    try (Registration key = domain.registerAsync(with).result().join()) {
      delayed.forEach(Runnable::run);
      assertThat(read(key, 0, 1)).containsExactly(0);
      assertThat(domain.stats().registrations()).isEqualTo(2);
    }
  }

  @Test
  void closingTheDomainFailsWhatIsStillQueued() {
    CompletableFuture<Registration> result =
        domain.registerAsync(request.executor(delayed::add)).result();
    domain.close();
    assertThat(result).isDone();
    delayed.forEach(Runnable::run);
    assertThatThrownBy(result::join).hasCauseInstanceOf(IllegalStateException.class);
  }

  @Test
  void theFuturesCancelReturnsOnlyOnceItIsDone() throws InterruptedException {
    CompletableFuture<Registration> result = paused();
    AtomicBoolean done = new AtomicBoolean();
    Thread canceller =
        new Thread(
            () ->
                done.set(
                    result.cancel(true)
                        && result.isDone()
                        && result.isCancelled()
                        && device.liveRegions() == 0));
    canceller.start();
    while (canceller.isAlive() && canceller.getState() != Thread.State.TIMED_WAITING) {
      Thread.onSpinWait();
    }
    assertThat(result).isNotDone();
    proceed.countDown();
    canceller.join();
    assertThat(done).isTrue();
  }

  @ParameterizedTest
  @ValueSource(strings = {"completeExceptionally", "complete", "obtrudeException", "completeAsync"})
  void completingItFromOutsideTakesEffectOnceTheWorkersHaveStopped(String how) {
    CompletableFuture<Registration> result = paused();
    TimeoutException timeout = new TimeoutException();
    switch (how) {
      case "completeExceptionally" -> assertThat(result.completeExceptionally(timeout)).isFalse();
      case "complete" -> assertThat(result.complete(null)).isFalse();
      case "obtrudeException" -> result.obtrudeException(timeout);
      default -> assertThat(result.completeAsync(() -> null, Runnable::run)).isSameAs(result);
    }
    assertThat(result).isNotDone();
    CompletableFuture<List<Object>> seen =
        result.handle((key, failure) -> Arrays.asList(key, failure, device.liveRegions()));
    proceed.countDown();
    assertThat(seen.join()).containsExactly(null, how.contains("Exception") ? timeout : null, 0L);
  }

  @Test
  void aListenerThatCancelsItsOwnFutureDoesNotWaitForItself() {
    CompletableFuture<CompletableFuture<Registration>> own = new CompletableFuture<>();
    CompletableFuture<Boolean> cancelled = new CompletableFuture<>();
    own.complete(
        domain
            .registerAsync(
                request.progress(
                    (phase, done, total) -> cancelled.complete(own.join().cancel(true))))
            .result());
    assertThat(cancelled.join()).isTrue();
    assertThat(own.join()).isCancelled();
    assertThat(device.liveRegions()).isZero();
  }

  private CompletableFuture<Registration> paused() {
    device.onRegister(
        (address, length) -> {
          pinning.countDown();
          await(proceed);
          return 0;
        });
    CompletableFuture<Registration> result = domain.registerAsync(request).result();
    await(pinning);
    return result;
  }
}
