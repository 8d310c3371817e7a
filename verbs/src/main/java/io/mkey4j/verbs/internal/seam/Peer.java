package io.mkey4j.verbs.internal.seam;

import io.mkey4j.verbs.RdmaException;

/**
 * The third seam: the far end of a connection, for self-tests. An access that the card refuses
 * throws {@link RdmaException} with {@code ACCESS_REFUSED}, and leaves the peer usable. One thread
 * at a time.
 */
public interface Peer extends AutoCloseable {
  /** A PD that brings its own peers, in place of queue pairs. */
  interface Source {
    Peer openPeer();
  }

  byte[] read(int rkey, long iova, int length);

  void write(int rkey, long iova, byte[] bytes);

  /** Adds to the host-endian 8 bytes at {@code iova}, and returns what they held. */
  long fetchAdd(int rkey, long iova, long addend);

  /** Replaces the host-endian 8 bytes at {@code iova} if they match, and returns what they held. */
  long compareSwap(int rkey, long iova, long expected, long replacement);

  @Override
  void close();
}
