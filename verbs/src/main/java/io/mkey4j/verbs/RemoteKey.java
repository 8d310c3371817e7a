package io.mkey4j.verbs;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.util.Iovas;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** What a peer needs to reach memory. An immutable value that owns nothing. */
@SuppressWarnings("exports") // Users compile without JSpecify.
public final class RemoteKey {
  /** The length of {@link #encode()}'s result. */
  public static final int ENCODED_LENGTH = 24;

  private static final int VERSION = 1;

  // Only the empty key needs it, so that every other one stays readable by the first release.
  private static final int EMPTY_VERSION = 2;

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
    return new RemoteKey(iova, length, rkey, checkRemote(access));
  }

  /**
   * The key to no bytes, which an empty lease gives. Its iova, length and rkey are 0: post nothing
   * for it.
   *
   * @throws IllegalArgumentException if no right is remote
   */
  public static RemoteKey empty(Access access) {
    return new RemoteKey(0, 0, 0, checkRemote(access));
  }

  private static Access checkRemote(Access access) {
    requireNonNull(access, "access");
    if (!access.isRemote()) {
      throw new IllegalArgumentException("a remote key needs a remote right, not " + access);
    }
    return access;
  }

  /**
   * Reads what {@link #encode()} wrote.
   *
   * @throws IllegalArgumentException if the bytes are too few or too many, have an unknown version,
   *     or describe no valid key
   */
  public static RemoteKey decode(byte[] bytes) {
    requireNonNull(bytes, "bytes");
    RemoteKey key = decode(ByteBuffer.wrap(bytes));
    if (bytes.length > ENCODED_LENGTH) {
      throw new IllegalArgumentException(
          "an encoded key has %s bytes, not %s".formatted(ENCODED_LENGTH, bytes.length));
    }
    return key;
  }

  /**
   * Reads a key at the buffer's position, whatever its byte order, and moves past it.
   *
   * @throws IllegalArgumentException as {@link #decode(byte[])} does; the position then stays
   */
  public static RemoteKey decode(ByteBuffer buffer) {
    requireNonNull(buffer, "buffer");
    ByteBuffer in = buffer.slice().order(ByteOrder.BIG_ENDIAN);
    if (in.hasRemaining() && in.get(0) != VERSION && in.get(0) != EMPTY_VERSION) {
      throw new IllegalArgumentException(
          "the encoded key has unknown version %s; this release reads versions %s and %s"
              .formatted(Byte.toUnsignedInt(in.get(0)), VERSION, EMPTY_VERSION));
    }
    if (in.remaining() < ENCODED_LENGTH) {
      throw new IllegalArgumentException(
          "the encoded key is truncated: %s bytes of %s".formatted(in.remaining(), ENCODED_LENGTH));
    }
    Access access = Access.fromVerbsFlags(Byte.toUnsignedInt(in.get(1)));
    if (access.verbsFlags() != in.get(1) || in.getShort(2) != 0) {
      throw new IllegalArgumentException(
          "the encoded key is damaged: no key starts with 0x%08x".formatted(in.getInt(0)));
    }
    boolean empty = in.get(0) == EMPTY_VERSION;
    if (empty && (in.getInt(4) | in.getLong(8) | in.getLong(16)) != 0) {
      throw new IllegalArgumentException(
          "the encoded key is damaged: version 2 is the empty key, but this has an rkey or a"
              + " range");
    }
    RemoteKey key = empty ? empty(access) : of(in.getLong(8), in.getLong(16), in.getInt(4), access);
    buffer.position(buffer.position() + ENCODED_LENGTH);
    return key;
  }

  /** Big-endian bytes: version (1), rights (1), zero (2), rkey (4), iova (8), length (8). */
  public byte[] encode() {
    byte[] bytes = new byte[ENCODED_LENGTH];
    ByteBuffer.wrap(bytes)
        .put((byte) (isEmpty() ? EMPTY_VERSION : VERSION))
        .put((byte) access.verbsFlags())
        .putShort((short) 0)
        .putInt(rkey)
        .putLong(iova)
        .putLong(length);
    return bytes;
  }

  /**
   * The same rkey for part of the range. It does not narrow what the card allows; a grant does.
   *
   * @throws IllegalArgumentException if the part is empty or out of range
   */
  public RemoteKey slice(long offset, long length) {
    Ranges.checkPart(offset, length, this.length);
    return new RemoteKey(iova + offset, length, rkey, access);
  }

  /** The unsigned remote address of the first byte. */
  public long iova() {
    return iova;
  }

  /** The number of bytes. */
  public long length() {
    return length;
  }

  /** Whether this is an {@link #empty} key. */
  public boolean isEmpty() {
    return length == 0;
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

  /** Leaves out the rkey and a random iova, which are secrets. */
  @Override
  public String toString() {
    return "RemoteKey[iova=%s length=%s access=%s]".formatted(Iovas.shown(iova), length, access);
  }
}
