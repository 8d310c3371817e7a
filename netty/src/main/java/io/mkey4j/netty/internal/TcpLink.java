package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelProgressiveFuture;
import io.netty.channel.ChannelProgressiveFutureListener;
import java.io.UncheckedIOException;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** Passes a channel's bytes through its TCP connection. */
final class TcpLink implements Link {
  private static final int MAX_UNWRITTEN = 1 << 20;

  private final RdmaSocketChannel channel;
  private final Counters.Way counts;
  private long unwritten;
  private boolean writing;
  private boolean stopped;

  TcpLink(RdmaSocketChannel channel, Counters counters) {
    this.channel = channel;
    this.counts = counters.tcp;
    counts.channels.increment();
  }

  @Override
  public void advance() {
    if (stopped) {
      return;
    }
    channel.readTcpIfWanted();
    // A listener that writes gets here again.
    if (!writing) {
      writing = true;
      try {
        do {
          while (!stopped && writeParts()) {
            channel.tcp.flush();
          }
        } while (!stopped && channel.outbound.confirm(0));
      } catch (UncheckedIOException e) {
        channel.abort(requireNonNull(e.getCause()));
      } finally {
        writing = false;
      }
    }
  }

  @Override
  public boolean endOutput(boolean closing) {
    if (!closing) {
      ChannelFuture unused = channel.tcp.shutdownOutput();
    }
    return true;
  }

  @Override
  public CompletableFuture<?> stop() {
    counts.channels.add(stopped ? 0 : -1);
    stopped = true;
    return CompletableFuture.completedFuture(null);
  }

  private boolean writeParts() {
    boolean any = false;
    for (Part part;
        unwritten < MAX_UNWRITTEN && (part = channel.outbound.peek()) != null;
        any = true) {
      long length = part.remaining();
      Object message = part.retainedMessage();
      channel.outbound.take(length);
      unwritten += length;
      ChannelFuture unused =
          channel.tcp.write(
              message,
              channel
                  .tcp
                  .newProgressivePromise()
                  .addListener(
                      new ChannelProgressiveFutureListener() {
                        @Override
                        public void operationProgressed(
                            ChannelProgressiveFuture write, long done, long total) {
                          channel.outbound.moved();
                        }

                        @Override
                        public void operationComplete(ChannelProgressiveFuture write) {
                          written(length, write.cause());
                        }
                      }));
    }
    return any;
  }

  private void written(long length, @Nullable Throwable failure) {
    if (!stopped && failure != null) {
      channel.abort(failure);
    } else if (!stopped) {
      unwritten -= length;
      counts.sent.add(length);
      channel.outbound.confirm(length);
      advance();
      channel.progressed();
    }
  }
}
