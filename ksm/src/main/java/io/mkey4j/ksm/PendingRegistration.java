package io.mkey4j.ksm;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;

/** A registration under way. Keep its memory mapped until {@link #result} completes. */
public interface PendingRegistration {
  /**
   * The outcome, which arrives only after every worker has stopped. After a successful {@link
   * #cancel} it is a {@link CancellationException}. Cancelling the future is the same as {@link
   * #cancel}.
   */
  CompletableFuture<Registration> result();

  /**
   * Asks the workers to stop and to release what they made, without waiting for them.
   *
   * @return false if it is too late; {@link #result} then has the registration, which the caller
   *     must close, or the failure
   */
  boolean cancel();
}
