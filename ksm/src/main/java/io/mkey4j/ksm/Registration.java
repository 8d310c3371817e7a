package io.mkey4j.ksm;

import io.mkey4j.verbs.MemoryKey;

/** Pinned memory under one key. Each has its own identity, whatever its range. */
public interface Registration extends MemoryKey, AutoCloseable {
  /** Where the first byte lies in this process. */
  long address();

  /** How the memory was registered, and why. */
  Plan plan();

  /** Destroys the key and unpins the memory before it returns. Idempotent, from any thread. */
  @Override
  void close();
}
