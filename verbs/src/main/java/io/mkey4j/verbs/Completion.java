package io.mkey4j.verbs;

import java.util.Optional;

/** How one request of a {@link Connection} ended. Immutable. */
public interface Completion {
  /** The id that the request was posted with. */
  long id();

  /** Whether the request was a {@link Connection#receive}. */
  boolean isReceive();

  /** The bytes that it moved, which for a receive is the message's length; 0 if it failed. */
  long length();

  /**
   * Why it failed; empty if every byte has arrived. The reason is {@code ACCESS_REFUSED} if a key
   * refused it, {@code TIMEOUT} if the peer did not answer, {@code NO_RECEIVE} if it had no receive
   * for a message, {@code TOO_LARGE} if a receive was too short, {@code CANCELLED} if an earlier
   * request of either end failed, and {@code DEVICE_LOST} if the device has gone. A request that
   * failed may have moved some of its bytes.
   */
  Optional<RdmaException> failure();

  /** Throws the failure, if there is one. */
  default void check() {
    Optional<RdmaException> failure = failure();
    if (failure.isPresent()) {
      throw failure.get();
    }
  }
}
