package io.mkey4j.verbs;

/**
 * What a work request needs to reach a range of memory. Keys are safe to use from any thread. Once
 * a key is closed, {@link #lkey}, {@link #rkey} and {@link #remote} throw {@link
 * IllegalStateException}.
 */
public interface MemoryKey {
  /** The unsigned address that goes with {@link #lkey} and {@link #rkey} for the first byte. */
  long iova();

  /** The number of bytes. */
  long length();

  /** The key for local scatter and gather entries. */
  int lkey();

  /**
   * The key for a peer.
   *
   * @throws IllegalStateException if the key has no remote right
   */
  int rkey();

  /** The rights that were asked for. */
  Access access();

  /**
   * The value to send to a peer. Its iova and rkey need not be this key's own.
   *
   * @throws IllegalStateException if the key has no remote right
   */
  default RemoteKey remote() {
    int rkey = rkey();
    return length() == 0
        ? RemoteKey.empty(access())
        : RemoteKey.of(iova(), length(), rkey, access());
  }
}
