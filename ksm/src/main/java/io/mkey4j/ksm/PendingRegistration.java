package io.mkey4j.ksm;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;

/** A registration under way. Keep its memory mapped until {@link #result} completes. */
public interface PendingRegistration {
  /**
   * The outcome, which arrives only after every worker has stopped. After a successful {@link
   * #cancel} it is a {@link CancellationException}. The future's own {@code cancel} does the same,
   * and then waits for the workers. Completing the future, as {@code orTimeout} does, also stops
   * the work, and takes effect only when it has stopped. It always completes, whatever the
   * request's executor does.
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
