package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.netty.channel.ChannelPromise;
import java.nio.channels.ClosedChannelException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Lets a channel's flushed writes go before its output is shut down or it closes, as a socket's
 * buffer would. A close gives up on a peer that takes nothing for two seconds.
 */
final class OutputEnd {
  private static final long LINGER_NANOS = TimeUnit.SECONDS.toNanos(2);

  private final RdmaSocketChannel channel;
  private volatile @Nullable ChannelPromise shutdown;
  private boolean isShutDown;
  private @Nullable Runnable close;
  private @Nullable Future<?> timer;

  OutputEnd(RdmaSocketChannel channel) {
    this.channel = channel;
  }

  /** Whether writes are refused, because of a shutdown. */
  boolean hasBegun() {
    return shutdown != null;
  }

  boolean isWanted() {
    return shutdown != null || close != null;
  }

  void shutDown(ChannelPromise promise) {
    if (shutdown != null) {
      promise.tryFailure(new ClosedChannelException());
    } else if (promise.setUncancellable()) {
      shutdown = promise;
      progressed();
    }
  }

  /** Runs {@code rest} when the writes have gone, or will not. */
  void close(Runnable rest) {
    close = rest;
    progressed();
    if (close != null) {
      watch();
    }
  }

  /** Something has moved. */
  void progressed() {
    if (!isWanted() || !channel.endOutputIfEmpty(shutdown == null)) {
      return;
    }
    if (close != null) {
      giveUp();
    } else if (!isShutDown) {
      isShutDown = true;
      channel.finishShutdown(requireNonNull(shutdown));
    }
  }

  /** Goes on with a close that is waiting. */
  void giveUp() {
    Runnable rest = close;
    close = null;
    if (timer != null) {
      timer.cancel(false);
    }
    if (shutdown != null && !isShutDown) {
      isShutDown = true;
      if (channel.outbound.isEmpty() && rest != null) {
        shutdown.trySuccess();
      } else {
        shutdown.tryFailure(new ClosedChannelException());
      }
    }
    if (rest != null) {
      channel.afterKeys(rest);
    }
  }

  // A handshake has a deadline of its own, which writes wait for.
  private void watch() {
    long seen = channel.outbound.progress();
    timer =
        channel.schedule(
            LINGER_NANOS,
            () -> {
              if (close != null
                  && (channel.outbound.progress() != seen
                      || (channel.isShakingHands() && !channel.outbound.isEmpty()))) {
                watch();
              } else {
                giveUp();
              }
            });
  }
}
