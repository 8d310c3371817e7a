package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.IntFunction;

/** Contexts or streams by index, each made on first need. Safe across threads. */
final class LazyPerDevice<T> {
  private final int count;
  private final IntFunction<T> create;
  private final Map<Integer, T> made = new ConcurrentHashMap<>();
  private boolean closed;

  LazyPerDevice(int count, IntFunction<T> create) {
    this.count = count;
    this.create = create;
  }

  T get(int index) {
    T found = made.get(index);
    return found != null ? found : make(index);
  }

  private synchronized T make(int index) {
    if (closed) {
      throw new IllegalStateException("the GPU driver is closed");
    }
    Gpus.checkOrdinal(index, count);
    return made.computeIfAbsent(index, create::apply);
  }

  /** Releases all that were made, and then throws the first failure, if any. */
  synchronized void close(BiConsumer<Integer, T> release) {
    closed = true;
    Map<Integer, T> all = Map.copyOf(made);
    made.clear();
    Teardown teardown = new Teardown();
    all.forEach((index, each) -> teardown.run(() -> release.accept(index, each)));
    teardown.finish();
  }
}
