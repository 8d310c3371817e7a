package io.mkey4j.netty.internal;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.mkey4j.netty.internal.card.Endpoint;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.CompositeByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelException;
import io.netty.channel.ChannelOutboundBuffer;
import io.netty.channel.DefaultFileRegion;
import io.netty.channel.FileRegion;
import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * A channel's flushed writes, as one row of bytes. They stay in Netty's buffer, and so count
 * against writability, until they are confirmed. A link may take many before that.
 */
final class Outbound {
  // Netty's buffer can only be walked from its start.
  private static final int MAX_KNOWN = 1024;

  private static final int MAX_IDLE_TRANSFERS = 16;
  private static final int DRAIN_STEP = 256 << 10;

  private static final class Write {
    final Object message;
    long unconfirmed;

    Write(Object message) {
      this.message = message;
    }
  }

  private final ChannelOutboundBuffer buffer;
  private final Deque<Write> known = new ArrayDeque<>();
  private final Deque<Part> untaken = new ArrayDeque<>();

  /** The newest write, while it is a region of the application's own kind that has more to give. */
  private @Nullable Write draining;

  private long progress;
  private long completed;
  private long unsettled;
  private boolean settling;
  private boolean abandoned;

  Outbound(ChannelOutboundBuffer buffer) {
    this.buffer = buffer;
  }

  boolean isEmpty() {
    return abandoned || buffer.isEmpty();
  }

  /** It grows while the peer takes bytes. */
  long progress() {
    return progress;
  }

  /** The peer has taken part of a write. */
  void moved() {
    progress++;
  }

  /** The first bytes that have not been taken. */
  @Nullable Part peek() {
    return parts().peek();
  }

  /** Those and some that follow. */
  Deque<Part> parts() {
    while (!untaken.isEmpty() && untaken.element().remaining() == 0) {
      untaken.remove();
    }
    if (untaken.isEmpty()
        && draining == null
        && !abandoned
        && buffer.size() > known.size()
        && known.size() < MAX_KNOWN) {
      findWrites();
    }
    if (untaken.isEmpty() && draining != null) {
      drain(draining);
    }
    return untaken;
  }

  /** Takes bytes of {@link #peek}'s part. */
  Part take(long length) {
    return untaken.element().take(length);
  }

  /**
   * Completes the writes that so many more bytes end, whose listeners may call anything. It says
   * whether there were any.
   */
  @CanIgnoreReturnValue
  boolean confirm(long bytes) {
    long before = completed;
    progress += bytes;
    unsettled += bytes;
    if (!settling) {
      settling = true;
      try {
        settle();
      } finally {
        settling = false;
      }
    }
    return completed != before;
  }

  /** Leaves the rest for Netty to fail. */
  void abandon() {
    abandoned = true;
    draining = null;
    known.clear();
    untaken.clear();
  }

  void failAll(Throwable cause) {
    abandon();
    while (buffer.remove(cause)) {
      // Each fails one.
    }
  }

  @SuppressWarnings("ReferenceEquality") // Buffers with the same bytes are equal.
  private void settle() {
    for (Object current; !abandoned && (current = buffer.current()) != null; complete()) {
      Write write = known.peek();
      if (write == null || write.message != current) {
        if (hasBytes(current)) {
          return;
        }
        continue;
      }
      long bytes = Math.min(unsettled, write.unconfirmed);
      unsettled -= bytes;
      write.unconfirmed -= bytes;
      if (bytes > 0) {
        buffer.progress(bytes);
      }
      if (write.unconfirmed > 0 || write == draining || abandoned) {
        return;
      }
      known.remove();
    }
  }

  private void complete() {
    completed++;
    buffer.remove();
  }

  private void findWrites() {
    int[] toSkip = {known.size()};
    try {
      // It leaves out those that were cancelled, which are empty.
      buffer.forEachFlushedMessage(
          message -> {
            if (hasBytes(message) && toSkip[0]-- <= 0) {
              add(message);
            }
            return draining == null && known.size() < MAX_KNOWN;
          });
    } catch (Exception e) {
      throw new ChannelException(e);
    }
  }

  private void add(Object message) {
    Write write = new Write(message);
    known.add(write);
    if (message instanceof ByteBuf bytes) {
      write.unconfirmed = bytes.readableBytes();
      addParts(bytes);
    } else if (message instanceof DefaultFileRegion region) {
      Part part = new Part(region);
      write.unconfirmed = part.remaining();
      if (part.remaining() > 0) {
        untaken.add(part);
      }
    } else {
      draining = write;
    }
  }

  // Such a region may give more or fewer bytes than it counts, as one that encrypts does.
  private void drain(Write write) {
    FileRegion region = (FileRegion) write.message;
    ByteBuffer room =
        ByteBuffer.allocate(
            (int)
                Math.min(
                    DRAIN_STEP, Math.max(Endpoint.SLOT, region.count() - region.transferred())));
    try {
      for (int idle = 0; room.hasRemaining() && region.transferred() < region.count(); ) {
        int before = room.position();
        idle =
            region.transferTo(Part.into(room), region.transferred()) > 0 || room.position() > before
                ? 0
                : idle + 1;
        if (idle > MAX_IDLE_TRANSFERS) {
          throw new EOFException(region + " gives no more bytes");
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    draining = region.transferred() < region.count() ? write : null;
    write.unconfirmed += room.position();
    addParts(Unpooled.wrappedBuffer(room.flip()));
  }

  private void addParts(ByteBuf bytes) {
    if (bytes instanceof CompositeByteBuf composite && bytes.readableBytes() >= Sender.LARGE) {
      composite.decompose(bytes.readerIndex(), bytes.readableBytes()).forEach(this::addParts);
    } else if (bytes.isReadable()) {
      untaken.add(new Part(bytes));
    }
  }

  private static boolean hasBytes(Object message) {
    return message instanceof ByteBuf bytes
        ? bytes.isReadable()
        : ((FileRegion) message).count() > 0;
  }
}
