package io.mkey4j.ksm;

import io.mkey4j.verbs.MemoryKey;

/**
 * The use of a cached key. Its rkey has exactly the remote rights asked, but may reach the rest of
 * a cached range that was registered with them. It ends early if its domain is closed, or the
 * {@link OwnedMemory} whose key it shares.
 */
public interface Lease extends MemoryKey, AutoCloseable {
  /** Gives the key back. Idempotent, from any thread. */
  @Override
  void close();
}
