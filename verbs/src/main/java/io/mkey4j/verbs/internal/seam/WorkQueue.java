package io.mkey4j.verbs.internal.seam;

import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The seam under a connection: a queue pair and its completions. Requests take effect and complete
 * in order, and so do receives. One that fails flushes the rest of both. One thread at a time.
 */
public interface WorkQueue {
  /** A PD that brings its own queues, in place of libibverbs's. */
  interface Source {
    WorkQueue openWorkQueue(QueueShape shape, @Nullable Notice notice);

    CompletionEvents openEvents();
  }

  /** Where a queue's events go, and what each does. The action is brief, and runs on any thread. */
  record Notice(CompletionEvents events, Runnable action) {}

  /** Is given each {@code ibv_wc_status}. */
  interface Listener {
    void completed(int status);

    default void received(int status, int length) {}
  }

  /** Whether the keys of this PD are valid in its requests. */
  boolean isOn(Pd pd);

  Endpoint endpoint();

  int port();

  int gidIndex();

  /** The most bytes in one request. */
  long maxMessage();

  void connect(Endpoint peer);

  /**
   * Queues a request or a receive, which the card may not see before {@link #flush}.
   *
   * @param bytes if a send's are within the CPU's reach, they lie here from index {@code at} on
   */
  void post(WorkRequest request, @Nullable ByteBuffer bytes, int at);

  void flush();

  /** Gives the completions that have come. It does not wait. */
  void poll(Listener listener);

  /** Asks for one event, at the next completion. Those that have come already may cause none. */
  void arm();

  /** The {@code vendor_err} of the failure that {@link #poll} gave last. */
  int vendorError();

  /** Whether it is in the error state, as after refusing a request of the peer. */
  boolean isBroken();

  /** Drops what is in flight. Idempotent. */
  void close();
}
