package io.mkey4j.ksm;

import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;

/**
 * Holds the local keys of one send queue's requests in flight, each in the slot that the queue
 * numbers it with. A hit allocates nothing and takes no lock. A held slot is as safe as an open
 * {@link Lease}.
 *
 * <p>One thread acquires. It, or one other thread that it has told of the request, releases.
 */
public interface KeySlots extends AutoCloseable {
  /**
   * The lkey for a range, whose iova is its address. Keep the memory mapped until the slot is
   * released. It may be a GPU's, if a bridge is open on the domain. A miss registers as {@link
   * RegistrationCache#acquire} does. If this throws, the slot is as it was.
   *
   * @throws IllegalArgumentException if the slot is out of range, or the range is empty
   * @throws IllegalStateException if the slot is in use, or this or its domain is closed
   * @throws RdmaException if the range must be registered and that fails even after evicting
   */
  int acquire(int slot, long address, long length);

  /**
   * The same for a direct buffer from its position to its limit, which the slot keeps reachable.
   */
  int acquire(int slot, ByteBuffer buffer);

  /**
   * Ends the use of a slot's key. It does nothing if the slot is empty, as all are after {@link
   * #close}.
   *
   * @throws IllegalArgumentException if the slot is out of range
   */
  void release(int slot);

  /** Releases every slot. Idempotent, from any thread. */
  @Override
  void close();
}
