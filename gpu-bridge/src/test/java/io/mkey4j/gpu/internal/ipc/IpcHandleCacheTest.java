package io.mkey4j.gpu.internal.ipc;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.gpu.internal.ipc.IpcHandleCache.Entry;
import io.mkey4j.gpu.internal.ipc.IpcHandleCache.Form;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class IpcHandleCacheTest {
  private static final UUID EXPORTER = new UUID(1, 2);

  private final IpcHandleCache cache = new IpcHandleCache("test-ipc", 2);
  private final List<Long> closed = new ArrayList<>();

  // A walk over the open entries at each call would take some 10^11 steps, far beyond the time
  // limit of a test.
  @ParameterizedTest
  @EnumSource(names = {"MAPPED", "RANGE"})
  void hundredsOfThousandsOfOpenEntriesEachCloseOnce(Form form) {
    List<Entry> open =
        LongStream.rangeClosed(1, 300_000).mapToObj(page -> acquire(page, 1, form)).toList();
    assertThat(cache.stats().bytes()).isEqualTo(300_000 * 4096L);

    open.forEach(Entry::release);

    assertThat(closed).isEqualTo(LongStream.rangeClosed(1, 299_998).boxed().toList());
    assertThat(cache.stats().bytes()).isEqualTo(2 * 4096);
  }

  @ParameterizedTest
  @EnumSource
  void anOutdatedEntryClosesWithItsLastUserAndLeavesItsSuccessor(Form form) {
    Entry old = acquire(1, 1, form);
    acquire(1, 2, form).release();
    assertThat(closed).isEmpty();

    old.release();

    assertThat(closed).containsExactly(1L);
    assertThat(old.retain()).isFalse();
    assertThat(cache.find(key(1, 1, form))).isNull();
    assertThat(cache.find(key(1, 2, form))).isNotNull();
  }

  private Entry acquire(long page, long bufferId, Form form) {
    return cache.acquire(
        key(page, bufferId, form),
        dropStale -> {
          dropStale.run();
          return () -> closed.add(page);
        });
  }

  private static IpcHandleCache.Key key(long page, long bufferId, Form form) {
    return new IpcHandleCache.Key(EXPORTER, page * 4096, 4096, bufferId, form);
  }
}
