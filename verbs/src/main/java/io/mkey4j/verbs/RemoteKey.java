package io.mkey4j.verbs;

import io.mkey4j.verbs.internal.Ranges;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** What a peer needs to reach memory. An immutable value that owns nothing. */
public final class RemoteKey {
  private final long iova;
  private final long length;
  private final int rkey;
  private final Access access;

  private RemoteKey(long iova, long length, int rkey, Access access) {
    this.iova = iova;
    this.length = length;
    this.rkey = rkey;
    this.access = access;
  }

  /**
   * A key from its parts.
   *
   * @throws IllegalArgumentException if the range is empty or wraps, or no right is remote
   */
  public static RemoteKey of(long iova, long length, int rkey, Access access) {
    Ranges.checkIova(iova, length);
    if (!access.isRemote()) {
      throw new IllegalArgumentException("a remote key needs a remote right, not " + access);
    }
    return new RemoteKey(iova, length, rkey, access);
  }

  /** The unsigned remote address of the first byte. */
  public long iova() {
    return iova;
  }

  /** The number of bytes. */
  public long length() {
    return length;
  }

  /** The key for a work request's remote side. */
  public int rkey() {
    return rkey;
  }

  /** What the owner allows. */
  public Access access() {
    return access;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof RemoteKey key
        && iova == key.iova
        && length == key.length
        && rkey == key.rkey
        && access.equals(key.access);
  }

  @Override
  public int hashCode() {
    return Objects.hash(iova, length, rkey, access.verbsFlags());
  }

  /** Leaves out the rkey, which is a secret. */
  @Override
  public String toString() {
    return "RemoteKey[iova=0x%x length=%s access=%s]".formatted(iova, length, access);
  }
}
