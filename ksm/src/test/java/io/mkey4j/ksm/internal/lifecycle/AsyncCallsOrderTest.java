package io.mkey4j.ksm.internal.lifecycle;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class AsyncCallsOrderTest {
  @Test
  void callsThatAreQueuedTogetherAllBeginBeforeAnyWaits() {
    Deque<Runnable> queue = new ArrayDeque<>();
    AsyncCalls calls = new AsyncCalls(Runnable::run, queue::add, Runnable::run);
    List<String> steps = new ArrayList<>();
    List<CompletableFuture<Boolean>> results = new ArrayList<>();
    for (String name : List.of("a", "b")) {
      results.add(
          calls.onKeys(
              () -> {
                steps.add("begin " + name);
                return () -> steps.add("wait " + name);
              }));
    }
    while (!queue.isEmpty()) {
      queue.remove().run();
    }
    assertThat(steps).containsExactly("begin a", "begin b", "wait a", "wait b");
    assertThat(results).allMatch(CompletableFuture::join);
  }
}
