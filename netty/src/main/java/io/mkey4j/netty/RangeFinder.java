package io.mkey4j.netty;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.SharedBuffer;
import io.netty.buffer.ByteBuf;
import io.netty.util.IllegalReferenceCountException;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Finds the pooled buffers under any view or composite.
 *
 * <p>Netty does not expose a slice's offset or the parts of every composite. But all of them pass
 * {@code getBytes(index, stream, length)} down to the buffers underneath, with the index
 * translated. A {@link RegisteredByteBuf} answers this stream with its range and copies nothing.
 * Any other buffer writes to it, which shows that it is foreign.
 */
final class RangeFinder extends OutputStream {
  record Range(SharedBuffer shared, int start, int length) {}

  private final BufferPool pool;
  private final ByteBuf buffer;
  private final List<Range> ranges = new ArrayList<>(1);

  private RangeFinder(BufferPool pool, ByteBuf buffer) {
    this.pool = pool;
    this.buffer = buffer;
  }

  /** The ranges in order. None is empty. */
  static List<Range> find(BufferPool pool, ByteBuf buffer, int index, int length) {
    Objects.requireNonNull(buffer, "buffer");
    if (buffer.refCnt() == 0) {
      throw new IllegalReferenceCountException(
          "cannot give the keys of a buffer that was released");
    }
    Objects.checkFromIndexSize(index, length, buffer.capacity());
    RangeFinder finder = new RangeFinder(pool, buffer);
    if (length > 0) {
      try {
        buffer.getBytes(index, finder, length);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    return finder.ranges;
  }

  void add(BufferPool source, SharedBuffer shared, int start, int length) {
    if (!source.equals(pool)) {
      throw foreign();
    }
    if (length > 0) {
      ranges.add(new Range(shared, start, length));
    }
  }

  @Override
  public void write(int value) {
    throw foreign();
  }

  @Override
  public void write(byte[] bytes, int offset, int length) {
    if (length > 0) {
      throw foreign();
    }
  }

  private IllegalArgumentException foreign() {
    return new IllegalArgumentException(
        "%s has bytes that are not in this allocator's pool: copy them into one of its direct buffers"
            .formatted(buffer));
  }
}
