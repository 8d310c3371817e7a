package io.mkey4j.gpu.internal.ipc;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.gpu.internal.ipc.IpcHandleCache.Cached;
import io.mkey4j.gpu.internal.ipc.IpcHandleCache.Form;
import io.mkey4j.ksm.internal.lifecycle.Node;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class IpcHandleCacheTest {
  private static final UUID EXPORTER = new UUID(1, 2);

  private final Node bridge =
      new Node() {
        @Override
        protected void deallocate() {}
      };
  private final IpcHandleCache cache = new IpcHandleCache("test-ipc", 2, bridge, Runnable::run);
  private final List<Long> closed = new ArrayList<>();

  // A walk over the open entries at each call would take some 10^11 steps, far beyond the time
  // limit of a test.
  @ParameterizedTest
  @EnumSource(names = {"MAPPED", "RANGE"})
  void hundredsOfThousandsOfOpenEntriesEachCloseOnce(Form form) {
    List<Cached> open =
        LongStream.rangeClosed(1, 300_000).mapToObj(page -> acquire(page, 1, form)).toList();
    assertThat(cache.observable().stats().bytes()).isEqualTo(300_000 * 4096L);

    open.forEach(Cached::release);

    assertThat(closed).isEqualTo(LongStream.rangeClosed(1, 299_998).boxed().toList());
    assertThat(cache.observable().stats().bytes()).isEqualTo(2 * 4096);
  }

  @ParameterizedTest
  @EnumSource
  void anOutdatedEntryClosesWithItsLastUserAndLeavesItsSuccessor(Form form) {
    Cached old = acquire(1, 1, form);
    acquire(1, 2, form).release();
    assertThat(closed).isEmpty();

    old.release();

    assertThat(closed).containsExactly(1L);
    assertThat(old.node.tryRetain()).isFalse();
    assertThat(cache.find(key(1, 1, form))).isNull();
    assertThat(cache.find(key(1, 2, form))).isNotNull();
  }

  private Cached acquire(long page, long bufferId, Form form) {
    return cache.acquire(key(page, bufferId, form), () -> () -> closed.add(page));
  }

  private static IpcHandleCache.Key key(long page, long bufferId, Form form) {
    return new IpcHandleCache.Key(EXPORTER, page * 4096, 4096, bufferId, form);
  }
}
