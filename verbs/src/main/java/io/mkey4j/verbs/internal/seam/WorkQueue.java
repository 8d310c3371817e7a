package io.mkey4j.verbs.internal.seam;

import java.util.function.IntConsumer;

/**
 * The seam under a connection: a queue pair and its completions. Requests take effect and complete
 * in order, and one that fails flushes the rest. One thread at a time.
 */
public interface WorkQueue {
  /** A PD that brings its own queues, in place of libibverbs's. */
  interface Source {
    WorkQueue openWorkQueue(int depth);
  }

  /** Whether the keys of this PD are valid in its requests. */
  boolean isOn(Pd pd);

  Endpoint endpoint();

  /** The most bytes in one request. */
  long maxMessage();

  void connect(Endpoint peer);

  void post(WorkRequest request);

  /**
   * Gives the {@code ibv_wc_status} of some of the completions that have come. It does not wait.
   */
  void poll(IntConsumer statuses);

  /** The {@code vendor_err} of the failure that {@link #poll} gave last. */
  int vendorError();

  /** Whether it is in the error state, as after refusing a request of the peer. */
  boolean isBroken();

  /** Drops what is in flight. Idempotent. */
  void close();
}
