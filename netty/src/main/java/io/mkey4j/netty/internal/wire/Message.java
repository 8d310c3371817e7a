package io.mkey4j.netty.internal.wire;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * One message between two channels, in the format of docs/netty.md. Each also returns what its
 * sender has freed.
 *
 * @param receives how many it has posted again
 * @param keys how many of the peer's it has read to their end, oldest first
 * @param window how many more bytes of {@code DATA} it will take
 */
public record Message(Type type, int receives, int keys, int window, ByteBuffer body) {
  public static final int HEADER = 8;

  /** Its code, and the length of its body. */
  public enum Type {
    /** The random number that the peer sent by TCP. */
    PROOF(1, Frame.NONCE_LENGTH),
    DATA(2, -1),
    /** The next bytes are to be read through this key. */
    KEY(3, RemoteKey.ENCODED_LENGTH),
    /** No bytes follow. */
    END(4, 0),
    /** Only its header counts. */
    UPDATE(5, 0);

    private static final List<Type> ALL = List.of(values());

    private final int code;
    private final int length;

    Type(int code, int length) {
      this.code = code;
      this.length = length;
    }
  }

  /** Its body is a view of the bytes. */
  public static Message decode(ByteBuffer in) throws ProtocolException {
    int length = in.remaining() - HEADER;
    int code = length < 0 ? 0 : in.get(0);
    Type type = code < 1 || code > Type.ALL.size() ? null : Type.ALL.get(code - 1);
    if (type == null
        || (type == Type.DATA ? length == 0 : length != type.length)
        || in.getInt(4) < 0) {
      throw new ProtocolException(
          "the peer sent a malformed message of type %s and %s bytes"
              .formatted(code, in.remaining()));
    }
    return new Message(
        type, Byte.toUnsignedInt(in.get(1)), in.getChar(2), in.getInt(4), in.slice(HEADER, length));
  }

  public static void putHeader(ByteBuffer out, Type type, int receives, int keys, int window) {
    out.put(0, (byte) type.code).put(1, (byte) receives).putChar(2, (char) keys).putInt(4, window);
  }

  /** That of a {@code KEY}. */
  public RemoteKey key() throws ProtocolException {
    try {
      RemoteKey key = RemoteKey.decode(body.duplicate());
      if (!key.isEmpty() && key.access().includes(Access.REMOTE_READ)) {
        return key;
      }
    } catch (IllegalArgumentException damaged) {
      // As below.
    }
    throw new ProtocolException("the peer sent a key that gives nothing to read");
  }
}
