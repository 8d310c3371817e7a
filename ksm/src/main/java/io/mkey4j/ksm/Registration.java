package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;

/** Pinned memory under one key. Each has its own identity, whatever its range. */
public interface Registration extends MemoryKey, AutoCloseable {
  /** Where the first byte lies in this process, or in its {@link Request#ofDmabuf dma-buf}. */
  long address();

  /** How the memory was registered, and why. */
  Plan plan();

  /**
   * A key to exactly {@code length} bytes from {@code offset}. With a remote right its iova is
   * random, and it is for the peer alone. With KSM it pins nothing, and once it is closed its rkey
   * does not come back within the domain's next 1,024 DevX keys. Otherwise it is a registration of
   * its own, and {@link Grant#explain} says so.
   *
   * @throws IllegalArgumentException if the part is out of range, or the rights are more than this
   *     has
   */
  Grant grant(long offset, long length, Access access);

  /** A {@link #grant} whose first byte is named {@code iova}, and which has an lkey. */
  Grant rebased(long offset, long length, Access access, long iova);

  /**
   * A key to all of this for remote atomics alone. Use its own {@link Grant#iova}, which is
   * shifted. If this registration is relaxed or lacks {@link Access#REMOTE_ATOMIC}, the memory is
   * pinned a second time in strict order.
   *
   * @throws IllegalArgumentException if a peer may neither use atomics here nor both read and write
   */
  Grant atomicKey();

  /**
   * A key to all of this whose rkey depends only on {@code slot}, so that hosts with like firmware
   * agree on it without an exchange. For the same reason, closing it revokes nothing once the slot
   * is used again.
   *
   * @param slot from 0 up to a limit of the device, and free on the whole device
   * @param iova how a peer names the first byte
   */
  Grant symmetricKey(int slot, Access access, long iova);

  /** A key to all of this that another function of the adapter may import. It has no atomics. */
  ExportedKey export(Access access);

  /** Faults in part of an on-demand registration, and waits. Pinned memory needs nothing. */
  void prefetch(long offset, long length);

  /**
   * Closes the keys derived from this, then destroys its own and unpins the memory. Idempotent,
   * from any thread.
   */
  @Override
  void close();
}
