package io.mkey4j.mlx5.internal.umr;

import java.nio.ByteBuffer;
import java.util.function.IntConsumer;

/**
 * The seam of pooled keys: a send queue that takes UMR requests as bytes. They run in order, and
 * one that fails breaks the queue, which then flushes the rest without running them. One thread at
 * a time.
 */
public interface UmrQueue {
  /** How many requests may be in flight. */
  int DEPTH = 128;

  /** The room for one request, in bytes. */
  int SLOT_SIZE = 192;

  /** A PD that brings its own queue, in place of a queue pair. */
  interface Source {
    UmrQueue openUmrQueue();
  }

  /** The queue pair's number, which each request must name. */
  int number();

  /** Where requests are written: {@link #DEPTH} slots, big-endian. It ends with the queue. */
  ByteBuffer slots();

  /** Copies the first {@code count} slots to the queue, and rings its doorbell once. */
  void post(int count);

  /**
   * Gives the {@code ibv_wc_status} of completions that have come, oldest first. It does not wait.
   */
  void poll(IntConsumer statuses);

  /** Drops every request, so that none runs or completes later, and makes the queue work again. */
  void reset();

  /** Drops every request too. Idempotent. */
  void close();
}
