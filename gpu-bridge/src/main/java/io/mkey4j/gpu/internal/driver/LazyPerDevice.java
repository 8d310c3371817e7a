package io.mkey4j.gpu.internal.driver;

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
    RuntimeException first = null;
    for (Map.Entry<Integer, T> entry : all.entrySet()) {
      try {
        release.accept(entry.getKey(), entry.getValue());
      } catch (RuntimeException e) {
        if (first == null) {
          first = e;
        } else {
          first.addSuppressed(e);
        }
      }
    }
    if (first != null) {
      throw first;
    }
  }
}
