package io.mkey4j.ksm;

import io.mkey4j.verbs.MemoryKey;

/**
 * A key derived from registered memory. Closing it cuts off whoever holds it, while the memory
 * stays registered. It also closes with the registration that it came from.
 */
public interface Grant extends MemoryKey, AutoCloseable {
  /** How the key was made, with any fallback and what follows from it. */
  String explain();

  /** Destroys the key before it returns. Idempotent, from any thread. */
  @Override
  void close();
}
