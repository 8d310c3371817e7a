package io.mkey4j.netty.internal;

import java.util.concurrent.CompletableFuture;

/** The way that a channel's bytes take. It runs on the channel's event loop. */
interface Link {
  /** Sends what has been flushed, and takes in what there is room for. */
  void advance();

  /** Tells the peer that no bytes follow, once all are confirmed, and says whether that is done. */
  boolean endOutput(boolean closing);

  /**
   * Ends every transfer. The result completes on the event loop, when no peer can reach a write's
   * bytes.
   */
  CompletableFuture<?> stop();
}
