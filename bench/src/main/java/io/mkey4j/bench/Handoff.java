package io.mkey4j.bench;

import java.util.Objects;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.Control;

/**
 * A ring from one thread to another, as {@code rcache_send.c} has. Waiting ends with the iteration.
 */
public final class Handoff<T> {
  private final AtomicReferenceArray<@Nullable T> ring;

  /** Where one of the two threads stands. */
  @State(Scope.Thread)
  public static class Cursor {
    int next;
  }

  /** {@code size} is a power of two. */
  Handoff(int size) {
    ring = new AtomicReferenceArray<>(size);
  }

  /** Says whether there was room before the iteration ended. */
  boolean put(T item, Cursor cursor, Control control) {
    int slot = cursor.next & (ring.length() - 1);
    while (ring.getAcquire(slot) != null) {
      if (control.stopMeasurement) {
        return false;
      }
    }
    ring.setRelease(slot, item);
    cursor.next++;
    return true;
  }

  @Nullable T take(Cursor cursor, Control control) {
    int slot = cursor.next & (ring.length() - 1);
    T item;
    while ((item = ring.getAcquire(slot)) == null) {
      if (control.stopMeasurement) {
        return null;
      }
    }
    ring.setRelease(slot, null);
    cursor.next++;
    return item;
  }

  Stream<T> remaining() {
    return IntStream.range(0, ring.length()).mapToObj(ring::get).filter(Objects::nonNull);
  }
}
