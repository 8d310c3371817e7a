package io.mkey4j.mlx5.internal.umr;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class UmrPosterTest {
  private static final long SECOND = TimeUnit.SECONDS.toNanos(1);

  private final AtomicLong now = new AtomicLong();
  private final ScriptedQueue queue = new ScriptedQueue();
  private final UmrPoster poster = new UmrPoster(queue::open, Runnable::run, now::get);

  /** Knows a request by its key. */
  private static final class ScriptedQueue implements UmrQueue {
    final ByteBuffer slots = ByteBuffer.allocate(DEPTH * SLOT_SIZE);
    final Deque<Integer> inFlight = new ArrayDeque<>();
    final Map<Integer, Integer> statusOfKey = new HashMap<>();
    final List<Integer> doorbells = new ArrayList<>();
    final List<Integer> ran = new ArrayList<>();
    Runnable beforeOpen = () -> {};
    Runnable beforePoll = () -> {};
    Runnable beforeReset = () -> {};
    // Nothing completes until so many requests have been in flight together.
    int needed;
    int most;
    int opened;
    boolean isOpen;
    boolean broken;

    UmrQueue open() {
      opened++;
      beforeOpen.run();
      isOpen = true;
      broken = false;
      return this;
    }

    @Override
    public int number() {
      return 7;
    }

    @Override
    public ByteBuffer slots() {
      return slots;
    }

    @Override
    public void post(int count) {
      doorbells.add(count);
      for (int slot = 0; slot < count; slot++) {
        inFlight.add(slots.getInt(slot * SLOT_SIZE + WqeAbi.CONTROL_KEY));
      }
      most = Math.max(most, inFlight.size());
    }

    @Override
    public void poll(IntConsumer statuses) {
      beforePoll.run();
      while (most >= needed && !inFlight.isEmpty()) {
        int key = inFlight.remove();
        int status = broken ? 5 : statusOfKey.getOrDefault(key, 0);
        broken = status != 0;
        if (!broken) {
          ran.add(key);
        }
        statuses.accept(status);
      }
    }

    @Override
    public void reset() {
      beforeReset.run();
      inFlight.clear();
      broken = false;
    }

    @Override
    public void close() {
      inFlight.clear();
      isOpen = false;
    }
  }

  @BeforeEach
  void open() {
    assertThat(poster.obstacle()).isNull();
  }

  @Test
  void oneWaitPostsAllThatIsQueuedInOrderADepthAtATime() {
    List<UmrRequest> requests = submit(300);
    assertThat(queue.doorbells).isEmpty();

    assertThat(poster.await(requests.get(299))).isNull();

    assertThat(queue.doorbells).containsExactly(128, 128, 44);
    assertThat(queue.ran).isEqualTo(IntStream.range(0, 300).boxed().toList());
    assertThat(requests).allMatch(request -> poster.await(request) == null);
    assertThat(queue.doorbells).hasSize(3);
  }

  @Test
  void theQueueDrainsOnlyJustAfterACompletion() {
    now.set(SECOND);
    UmrRequest request = submit(1).get(0);
    assertThat(poster.isDraining()).isFalse();

    assertThat(poster.await(request)).isNull();
    now.addAndGet(50_000);
    assertThat(poster.isDraining()).isTrue();

    now.incrementAndGet();
    assertThat(poster.isDraining()).isFalse();
  }

  @ParameterizedTest
  @ValueSource(ints = {8, UmrQueue.DEPTH + 20})
  void threadsPostWithoutWaitingForEachOtherUpToTheDepth(int threads) {
    queue.needed = Math.min(threads, UmrQueue.DEPTH);
    poster.close("unused");
    // A clock that creeps lets waiting threads park.
    UmrPoster shared = new UmrPoster(queue::open, Runnable::run, () -> now.addAndGet(1000));
    assertThat(shared.obstacle()).isNull();

    List<CompletableFuture<Boolean>> results =
        IntStream.range(0, threads)
            .mapToObj(key -> new UmrRequest().invalidate(key))
            .map(
                request ->
                    CompletableFuture.supplyAsync(
                        () -> {
                          shared.submit(request);
                          return shared.await(request) == null;
                        },
                        task -> new Thread(task).start()))
            .toList();

    assertThat(results).allMatch(CompletableFuture::join);
    assertThat(queue.most).isEqualTo(queue.needed);
  }

  @Test
  void onlyTheRefusedRequestsFail() {
    List<Integer> bad = List.of(1, 2, 4, 200);
    bad.forEach(key -> queue.statusOfKey.put(key, 6));
    List<UmrRequest> requests = submit(300);

    assertThat(poster.await(requests.get(299))).isNull();

    assertThat(IntStream.range(0, 300).filter(key -> requests.get(key).hasFailed())).isEqualTo(bad);
    assertThat(poster.await(requests.get(1))).contains("ibv_wc_status 6");
    assertThat(requests.get(1).wasRefused()).isTrue();
    assertThat(queue.ran).hasSize(296).doesNotHaveDuplicates().isSorted();
    assertThat(poster.obstacle()).isNull();
    assertThat(queue.opened).isEqualTo(1);
  }

  @Test
  void refusalsInARowCloseTheQueueUntilAPauseHasPassed() {
    IntStream.range(0, 3).forEach(key -> queue.statusOfKey.put(key, 6));
    UmrRequest bystander = submit(4).get(3);

    assertThat(poster.await(bystander)).contains("ibv_wc_status 6");

    assertThat(bystander.wasRefused()).isFalse();
    assertThat(queue.isOpen).isFalse();
    assertThat(poster.await(submit(1).get(0))).contains("ibv_wc_status 6");
    queue.statusOfKey.clear();
    assertReopensAfter(1);
    assertThat(poster.await(submit(1).get(0))).isNull();
  }

  @Test
  void thePauseDoublesUpToALimitAndStartsOverAfterASuccess() {
    queue.statusOfKey.put(1, 5);
    for (int seconds : new int[] {1, 2, 4, 8, 16, 32, 64, 64}) {
      UmrRequest flushed = new UmrRequest().invalidate(1);
      poster.submit(flushed);
      assertThat(poster.await(flushed)).contains("ibv_wc_status 5");
      assertThat(flushed.wasRefused()).isFalse();
      assertReopensAfter(seconds);
    }

    assertThat(poster.await(submit(2).get(1))).isNotNull();

    assertReopensAfter(1);
  }

  @Test
  void aQueueThatCannotBeOpenedIsNotAskedForDuringThePause() {
    UmrPoster late = new UmrPoster(queue::open, Runnable::run, now::get);
    queue.beforeOpen = () -> fail("no active port");

    assertThat(late.obstacle()).contains("no active port").isEqualTo(late.obstacle());

    assertThat(queue.opened).isEqualTo(2);
    queue.beforeOpen = () -> {};
    now.addAndGet(SECOND);
    assertThat(late.obstacle()).isNull();
  }

  @Test
  void aRequestThatNeverCompletesIsDroppedBeforeTheCallerHearsOfIt() {
    queue.needed = 2;
    queue.beforePoll = () -> now.addAndGet(SECOND);

    assertThat(poster.await(submit(1).get(0))).contains("did not complete in 10 s");

    assertThat(now.get()).isBetween(10 * SECOND, 15 * SECOND);
    assertThat(queue.isOpen).isFalse();
    assertReopensAfter(1);
  }

  @Test
  void aQueueThatCannotBeResetIsClosed() {
    queue.statusOfKey.put(0, 6);
    queue.beforeReset = () -> fail("the port has gone");

    assertThat(poster.await(submit(2).get(1))).contains("the port has gone");

    assertThat(queue.isOpen).isFalse();
    assertReopensAfter(1);
  }

  @Test
  void anErrorInTheWaiterLeavesNothingInFlight() {
    queue.beforePoll =
        () -> {
          throw new OutOfMemoryError("injected");
        };
    List<UmrRequest> requests = submit(2);

    assertThatThrownBy(() -> poster.await(requests.get(0))).hasMessage("injected");

    assertThat(requests).allMatch(UmrRequest::hasFailed);
    assertThat(queue.isOpen).isFalse();
  }

  @Test
  void aDoorbellIsHeldWhileMoreRequestsKeepComingButNotForEver() {
    UmrPoster held = new UmrPoster(queue::open, Runnable::run, () -> now.addAndGet(1000));
    assertThat(held.obstacle()).isNull();
    UmrRequest first = new UmrRequest().invalidate(1);
    held.submit(first);
    held.holdDoorbell();
    assertThat(held.endsWithin(first, 2000)).isFalse();
    assertThat(held.isBusy()).isTrue();
    held.submit(new UmrRequest().invalidate(2));
    assertThat(held.await(first)).isNull();
    assertThat(queue.doorbells).containsExactly(2);

    now.addAndGet(SECOND);
    held.holdDoorbell();
    now.addAndGet(-SECOND);
    long start = now.get();
    held.submit(first.invalidate(3));
    assertThat(held.await(first)).isNull();
    assertThat(now.get() - start).isBetween(200_000L, 300_000L);
    assertThat(held.isBusy()).isFalse();
  }

  @Test
  void aPollThatMustNotSleepLeavesTheResetToAWaiter() {
    queue.statusOfKey.put(1, 6);
    queue.beforeReset =
        () -> {
          throw new AssertionError("it takes firmware commands");
        };
    List<UmrRequest> requests = submit(3);
    assertThat(poster.endsWithin(requests.get(0), 0)).isTrue();
    assertThat(poster.endsWithin(requests.get(1), 0)).isFalse();
    queue.beforeReset = () -> {};
    assertThat(poster.await(requests.get(2))).isNull();
    assertThat(queue.ran).containsExactly(0, 2);
  }

  @Test
  void closingIsFinal() {
    UmrRequest queued = submit(1).get(0);

    poster.close("the end");
    now.addAndGet(1000 * SECOND);

    assertThat(poster.await(queued)).isEqualTo("the end");
    assertThat(poster.obstacle()).isEqualTo("the end");
    assertThat(queue.isOpen).isFalse();
  }

  private List<UmrRequest> submit(int count) {
    List<UmrRequest> requests =
        IntStream.range(0, count).mapToObj(key -> new UmrRequest().invalidate(key)).toList();
    requests.forEach(poster::submit);
    return requests;
  }

  private void assertReopensAfter(int seconds) {
    now.addAndGet(seconds * SECOND - 1);
    assertThat(poster.obstacle()).isNotNull();
    now.incrementAndGet();
    assertThat(poster.obstacle()).isNull();
  }

  private static void fail(String why) {
    throw new RdmaException(RdmaException.Reason.UNAVAILABLE, why);
  }
}
