package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.netty.buffer.ByteBuf;
import io.netty.channel.DefaultFileRegion;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import org.jspecify.annotations.Nullable;

/**
 * Bytes of one write that have yet to be taken: of a buffer, or of a file region. It holds no
 * reference.
 */
final class Part {
  final @Nullable ByteBuf buffer;
  final @Nullable DefaultFileRegion region;

  /** An index in the buffer, or an offset in the region. */
  long position;

  /** Whether it has been found to have no key. */
  boolean mustBeCopied;

  /** That of the region's file, if it was opened by a name. */
  @Nullable Object fileKey;

  private long remaining;

  Part(ByteBuf buffer) {
    this(buffer, null, buffer.readerIndex(), buffer.readableBytes());
  }

  Part(DefaultFileRegion region) {
    this(null, region, region.transferred(), region.count() - region.transferred());
  }

  private Part(
      @Nullable ByteBuf buffer, @Nullable DefaultFileRegion region, long position, long remaining) {
    this.buffer = buffer;
    this.region = region;
    this.position = position;
    this.remaining = remaining;
  }

  long remaining() {
    return remaining;
  }

  /** Splits its first bytes off. */
  Part take(long length) {
    Part first = new Part(buffer, region, position, length);
    position += length;
    remaining -= length;
    return first;
  }

  /** All of it, for another channel to write. */
  Object retainedMessage() {
    return buffer != null
        ? buffer.retainedSlice((int) position, (int) remaining)
        : requireNonNull(region).retain();
  }

  /** Moves as many bytes as fit, and says how many. */
  int moveTo(ByteBuffer target) throws IOException {
    int length = (int) Math.min(remaining, target.remaining());
    ByteBuffer room = target.slice(target.position(), length);
    if (buffer != null) {
      buffer.getBytes((int) position, room);
    }
    while (room.hasRemaining()) {
      if (requireNonNull(region).transferTo(into(room), position + room.position()) <= 0) {
        throw new EOFException(region + " gave no bytes at offset " + (position + room.position()));
      }
    }
    target.position(target.position() + length);
    position += length;
    remaining -= length;
    return length;
  }

  /** A channel that takes as much as fits. */
  static WritableByteChannel into(ByteBuffer room) {
    return new WritableByteChannel() {
      @Override
      public int write(ByteBuffer source) {
        int length = Math.min(source.remaining(), room.remaining());
        room.put(source.slice(source.position(), length));
        source.position(source.position() + length);
        return length;
      }

      @Override
      public boolean isOpen() {
        return true;
      }

      @Override
      public void close() {}
    };
  }
}
