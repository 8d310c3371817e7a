package io.mkey4j.netty.internal;

import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelPipeline;
import io.netty.channel.RecvByteBufAllocator;
import io.netty.channel.socket.ChannelInputShutdownEvent;
import io.netty.channel.socket.ChannelInputShutdownReadComplete;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/** The bytes that have arrived for a channel, which its pipeline gets as it would a socket's. */
final class Inbound {
  private static final int LEAST_BUFFER = 256;

  private final RdmaSocketChannel channel;
  private final Deque<ByteBuf> queue = new ArrayDeque<>();
  private long bytes;
  private boolean lastIsCopy;
  private boolean readPending;
  private boolean delivering;
  private boolean scheduled;
  private boolean ended;
  private @Nullable Throwable failure;
  private volatile boolean shutDown;
  private boolean finished;

  Inbound(RdmaSocketChannel channel) {
    this.channel = channel;
  }

  long bytes() {
    return bytes;
  }

  boolean wantsMore() {
    return shutDown || (readPending && queue.isEmpty());
  }

  boolean isShutDown() {
    return shutDown;
  }

  /** Takes the buffer over. */
  void add(ByteBuf buffer) {
    if (shutDown || !buffer.isReadable()) {
      buffer.release();
    } else {
      queue.add(buffer);
      bytes += buffer.readableBytes();
      lastIsCopy = false;
    }
  }

  void addCopy(ByteBuffer source) {
    int length = source.remaining();
    if (lastIsCopy && !queue.isEmpty() && queue.getLast().writableBytes() >= length) {
      queue.getLast().writeBytes(source);
      bytes += length;
    } else {
      add(channel.alloc().ioBuffer(Math.max(length, LEAST_BUFFER)).writeBytes(source));
      lastIsCopy = true;
    }
  }

  /**
   * No more comes. The pipeline hears of a failure after the bytes before it. The first end counts.
   */
  void end(@Nullable Throwable cause) {
    if (!ended) {
      ended = true;
      failure = cause;
      deliverSoon();
    }
  }

  void read() {
    readPending = true;
    deliverSoon();
  }

  void clearReadPending() {
    readPending = false;
  }

  /** Drops what has come and what will. */
  void shutDown() {
    shutDown = true;
    queue.forEach(ByteBuf::release);
    queue.clear();
    bytes = 0;
    deliverSoon();
  }

  void deliverSoon() {
    if (isDue() && !scheduled && !delivering) {
      scheduled = true;
      channel.runOrElse(
          () -> {
            scheduled = false;
            deliver();
          },
          () -> {});
    }
  }

  void deliver() {
    if (!isDue() || delivering) {
      return;
    }
    delivering = true;
    try {
      if (queue.isEmpty()) {
        deliverEnd();
      } else {
        deliverBytes();
      }
    } finally {
      delivering = false;
    }
    channel.advance();
    deliverSoon();
  }

  private boolean isDue() {
    return readPending
        && channel.isActive()
        && channel.isRegistered()
        && (!queue.isEmpty() || (!finished && (ended || shutDown)));
  }

  @SuppressWarnings("deprecation") // Its replacement is not in the interface of Netty 4.1's unsafe.
  private void deliverBytes() {
    RecvByteBufAllocator.Handle handle = channel.unsafe().recvBufAllocHandle();
    handle.reset(channel.config());
    do {
      int wanted = Math.max(1, handle.guess());
      ByteBuf first = queue.element();
      // One that was read whole is passed on whole.
      ByteBuf next =
          first.readableBytes() <= wanted || first.readableBytes() >= Sender.LARGE
              ? queue.remove()
              : first.readRetainedSlice(wanted);
      // The bytes before are an earlier slice's.
      next = next.readerIndex() > 0 ? next.slice() : next;
      bytes -= next.readableBytes();
      handle.attemptedBytesRead(Math.max(wanted, next.readableBytes()));
      handle.lastBytesRead(next.readableBytes());
      handle.incMessagesRead(1);
      readPending = false;
      channel.pipeline().fireChannelRead(next);
    } while (!queue.isEmpty() && handle.continueReading());
    handle.readComplete();
    channel.pipeline().fireChannelReadComplete();
  }

  private void deliverEnd() {
    ChannelPipeline pipeline = channel.pipeline();
    if (failure != null) {
      finished = true;
      channel.abort(failure);
    } else if (shutDown) {
      finished = true;
      pipeline.fireUserEventTriggered(ChannelInputShutdownReadComplete.INSTANCE);
    } else if (channel.config().isAllowHalfClosure()) {
      shutDown = true;
      pipeline.fireChannelReadComplete();
      pipeline.fireUserEventTriggered(ChannelInputShutdownEvent.INSTANCE);
    } else {
      finished = true;
      pipeline.fireChannelReadComplete();
      channel.unsafe().close(channel.voidPromise());
    }
  }
}
