package io.mkey4j.ksm.internal.spi;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.BufferAddress;
import java.nio.ByteBuffer;

/** The rules for registering a {@link ByteBuffer}. */
public final class DirectBuffers {
  private DirectBuffers() {}

  /**
   * Where the byte at the buffer's position lies.
   *
   * @throws IllegalArgumentException if its remaining bytes cannot have a key with these rights
   */
  public static long addressOf(ByteBuffer buffer, Access access) {
    requireNonNull(buffer, "buffer");
    requireNonNull(access, "access");
    if (!buffer.isDirect()) {
      throw new IllegalArgumentException(
          "a heap buffer cannot be registered, because the garbage collector moves it: use a direct"
              + " buffer");
    }
    if (buffer.isReadOnly() && access.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException("the buffer is read-only, but " + access + " writes");
    }
    if (!buffer.hasRemaining()) {
      throw new IllegalArgumentException(
          "length must be positive, but the buffer's position is at its limit, " + buffer.limit());
    }
    return BufferAddress.of(buffer);
  }
}
