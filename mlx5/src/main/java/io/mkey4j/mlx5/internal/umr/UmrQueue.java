package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.Access;
import java.util.function.IntConsumer;

/**
 * The seam of pooled keys: a send queue for UMR requests. They run in order, and one that fails
 * breaks the queue, which then flushes the rest without running them. One thread at a time.
 */
public interface UmrQueue {
  /** How many requests may be in flight. */
  int DEPTH = 128;

  /** A PD that brings its own queue, in place of a queue pair. */
  interface Source {
    UmrQueue openUmrQueue();
  }

  /**
   * Points a key at {@code length} bytes of key {@code child}, from {@code address} there.
   *
   * @param key the key's index, and the tag that it is to have
   * @param zeroBased whether the key's first byte is named 0, and not {@code address}
   */
  void postBind(int key, int child, long address, long length, Access access, boolean zeroBased);

  /** Marks a key free, whatever tag it has now. */
  void postInvalidate(int key);

  /**
   * Gives the {@code ibv_wc_status} of completions that have come, oldest first. It does not wait.
   */
  void poll(IntConsumer statuses);

  /** Drops every request, so that none runs or completes later, and makes the queue work again. */
  void reset();

  /** Drops every request too. Idempotent. */
  void close();
}
