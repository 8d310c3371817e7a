package io.mkey4j.mlx5.internal.umr;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class UmrPosterTest {
  private static final Duration LONG = Duration.ofMinutes(1);

  private final List<String> resets = new CopyOnWriteArrayList<>();

  /** Completes nothing until so many requests are in flight together. */
  private static class HeldQueue implements UmrQueue {
    int needed;
    int inFlight;
    int most;
    boolean closed;

    HeldQueue(int needed) {
      this.needed = needed;
    }

    @Override
    public void postBind(
        int key, int child, long address, long length, Access access, boolean zeroBased) {
      postInvalidate(key);
    }

    @Override
    public void postInvalidate(int key) {
      most = Math.max(most, ++inFlight);
    }

    @Override
    public void poll(IntConsumer statuses) {
      for (; most >= needed && inFlight > 0; inFlight--) {
        statuses.accept(0);
      }
    }

    @Override
    public void reset() {
      inFlight = 0;
    }

    @Override
    public void close() {
      closed = true;
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {8, UmrQueue.DEPTH + 20})
  void threadsPostWithoutWaitingForEachOtherUpToTheDepth(int threads) {
    HeldQueue queue = new HeldQueue(Math.min(threads, UmrQueue.DEPTH));
    UmrPoster poster = new UmrPoster(queue, LONG, resets::add);

    List<CompletableFuture<Boolean>> results =
        IntStream.range(0, threads)
            .mapToObj(
                key ->
                    CompletableFuture.supplyAsync(
                        () -> poster.run(each -> each.postInvalidate(key)),
                        task -> new Thread(task).start()))
            .toList();

    assertThat(results).allMatch(CompletableFuture::join);
    assertThat(queue.most).isEqualTo(queue.needed);
    assertThat(resets).isEmpty();
  }

  @Test
  void aRequestThatNeverCompletesIsDroppedBeforeTheCallerHearsOfIt() {
    HeldQueue queue = new HeldQueue(2);
    UmrPoster poster = new UmrPoster(queue, Duration.ZERO, resets::add);

    assertThat(poster.run(each -> each.postInvalidate(1))).isFalse();

    assertThat(queue.inFlight).isZero();
    assertThat(queue.closed).isTrue();
    assertThat(resets).hasSize(1);
    assertThat(poster.whyClosed()).contains("did not complete");
  }

  @Test
  void aQueueThatCannotBeResetIsClosed() {
    HeldQueue queue =
        new HeldQueue(2) {
          @Override
          public void reset() {
            throw new RdmaException(RdmaException.Reason.UNKNOWN, "the port has gone");
          }
        };
    UmrPoster poster = new UmrPoster(queue, Duration.ZERO, resets::add);

    assertThat(poster.run(each -> each.postInvalidate(1))).isFalse();

    assertThat(queue.closed).isTrue();
    assertThat(poster.whyClosed()).contains("could not be reset: the port has gone");
  }
}
