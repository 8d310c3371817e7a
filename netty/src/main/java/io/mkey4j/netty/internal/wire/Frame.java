package io.mkey4j.netty.internal.wire;

import io.mkey4j.verbs.Connection;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One step of the handshake, in the format of docs/netty.md. Each side's first follows {@link
 * #MAGIC}.
 *
 * @param body of an offer, the address and then the random number; of a refusal, its cause
 */
public record Frame(Type type, ByteBuffer body) {
  /** No text, TLS record or HTTP/2 preface starts so. */
  public static final ByteBuf MAGIC =
      Unpooled.unreleasableBuffer(
          Unpooled.wrappedBuffer(HexFormat.of().parseHex("f76d6b6579346a9d52444d410d0a1a0a"))
              .asReadOnly());

  public static final int NONCE_LENGTH = 16;

  private static final int VERSION = 1;
  private static final int HEADER = 4;
  private static final int MAX_BODY = 1024;

  /** Its code, and the length of its body. */
  public enum Type {
    OFFER(1, Connection.ADDRESS_LENGTH + NONCE_LENGTH),
    REFUSAL(2, 1),
    CONFIRMATION(3, 0),
    /** Of another version, so its body is skipped. */
    UNKNOWN(-1, 0);

    private final int code;
    private final int length;

    Type(int code, int length) {
      this.code = code;
      this.length = length;
    }
  }

  public static Frame offer(byte[] address, byte[] nonce) {
    return new Frame(
        Type.OFFER, ByteBuffer.allocate(Type.OFFER.length).put(address).put(nonce).flip());
  }

  public static Frame refusal(TcpCause cause) {
    return new Frame(Type.REFUSAL, ByteBuffer.wrap(new byte[] {(byte) cause.code}));
  }

  public static Frame confirmation() {
    return new Frame(Type.CONFIRMATION, ByteBuffer.allocate(0));
  }

  /** Takes the next frame from the bytes; null, with none taken, until it is whole. */
  public static @Nullable Frame decode(ByteBuf in) throws ProtocolException {
    if (in.readableBytes() < HEADER) {
      return null;
    }
    int version = in.getUnsignedByte(in.readerIndex());
    int code = in.getUnsignedByte(in.readerIndex() + 1);
    int length = in.getUnsignedShort(in.readerIndex() + 2);
    Type type =
        version != VERSION
            ? Type.UNKNOWN
            : Stream.of(Type.values())
                .filter(each -> each.code == code && each.length == length)
                .findAny()
                .orElse(null);
    if (type == null || length > MAX_BODY) {
      throw new ProtocolException(
          "the peer's handshake has a frame of version %s, type %s and length %s"
              .formatted(version, code, length));
    }
    if (in.readableBytes() < HEADER + length) {
      return null;
    }
    byte[] body = new byte[length];
    in.skipBytes(HEADER).readBytes(body);
    return new Frame(type, ByteBuffer.wrap(body));
  }

  public ByteBuf encode() {
    return Unpooled.buffer()
        .writeByte(VERSION)
        .writeByte(type.code)
        .writeShort(body.remaining())
        .writeBytes(body.duplicate());
  }

  public byte[] address() {
    return part(0, Connection.ADDRESS_LENGTH);
  }

  public byte[] nonce() {
    return part(Connection.ADDRESS_LENGTH, NONCE_LENGTH);
  }

  public TcpCause cause() {
    return TcpCause.ofCode(body.get(0));
  }

  private byte[] part(int at, int length) {
    byte[] part = new byte[length];
    body.get(at, part);
    return part;
  }
}
