package io.mkey4j.ksm;

import io.mkey4j.verbs.MemoryKey;
import java.util.concurrent.CompletableFuture;

/**
 * A key derived from registered memory. Closing it cuts off whoever holds it, while the memory
 * stays registered. It also closes with the registration that it came from.
 */
public interface Grant extends MemoryKey, AutoCloseable {
  /**
   * The key for local entries.
   *
   * @throws IllegalStateException if this came from {@code grant} with a remote right: such a key
   *     is for the peer alone
   */
  @Override
  int lkey();

  /** How the key was made, with any fallback and what follows from it. */
  String explain();

  /**
   * Whether this is an indirect key, which points at memory regions that other keys share. If not,
   * it is a registration of its own: it pins the memory again, and the driver may reuse its value
   * as soon as it is closed.
   */
  boolean isIndirect();

  /** Destroys the key before it returns. Idempotent, from any thread. */
  @Override
  void close();

  /** As {@link #close}, without waiting. The result completes once the key is dead. */
  CompletableFuture<Void> closeAsync();
}
