package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.mkey4j.netty.internal.card.Card;
import io.mkey4j.netty.internal.card.Endpoint;
import io.mkey4j.netty.internal.wire.Frame;
import io.mkey4j.netty.internal.wire.TcpCause;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ConnectTimeoutException;
import java.net.InetAddress;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Decides between RDMA and TCP, on the channel's event loop.
 *
 * <p>The client offers its queue pair, and the server answers with its own. Each then sends the
 * other's random number by RDMA, the client first. The client alone decides, and says so by TCP, so
 * the two cannot disagree. Either may refuse in place of its next step.
 *
 * <p>A server takes a client for a plain one if its first bytes are no handshake, or if it stays
 * silent while the server has something to say. A handshake that comes after that is skipped, and
 * its client finds out from the server's first bytes.
 */
final class Handshake {
  private static final long SILENCE_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
  private static final int DEFAULT_MILLIS = 30_000;
  private static final int PROOFS_IN_DEADLINE = 6;
  private static final SecureRandom RANDOM = new SecureRandom();

  private enum State {
    /** A server that has yet to get the client's first frame. */
    LISTENING,
    /** The same, after it has gone on over TCP. */
    SKIPPING,
    OPENING,
    /** A client that waits for the server's frame. */
    OFFERED,
    PROVING,
    OVER
  }

  private final RdmaSocketChannel channel;
  private final Transport transport;
  private final boolean isClient;
  private final long startedAt = System.nanoTime();
  private final ByteBuf input = Unpooled.buffer(0);
  private final byte[] nonce = new byte[Frame.NONCE_LENGTH];
  private final List<Future<?>> timers = new ArrayList<>();
  private State state;
  private boolean sawMagic;
  private boolean sentMagic;
  private boolean hasDeadline;
  private boolean hurried;
  private boolean proved;
  private @Nullable Endpoint endpoint;
  private @Nullable RdmaLink link;

  Handshake(RdmaSocketChannel channel, Transport transport, boolean isClient) {
    this.channel = channel;
    this.transport = transport;
    this.isClient = isClient;
    this.state = isClient ? State.OPENING : State.LISTENING;
  }

  /** Starts a client's side. One with no card says nothing, and so suits any server. */
  void start() {
    if (transport.card() == null) {
      useTcp(TcpCause.NO_CARD, transport.whyNoCard());
      return;
    }
    sendMagic();
    channel.tcp.flush();
    startDeadline();
    open(null);
  }

  boolean isOver() {
    return state == State.OVER;
  }

  /** Says that the channel cannot wait for a silent client. */
  void hurry() {
    if (state == State.LISTENING && !hurried) {
      hurried = true;
      after(
          SILENCE_NANOS - (System.nanoTime() - startedAt),
          () -> {
            if (state == State.LISTENING && !sawMagic) {
              state = State.SKIPPING;
              channel.useTcp(
                  channel.isLeaving() ? TcpCause.CLOSING : TcpCause.PLAIN_PEER, "it was silent");
            }
          });
    }
  }

  void received(ByteBuf bytes) throws ProtocolException {
    input.writeBytes(bytes);
    if (!sawMagic) {
      int length = Math.min(input.readableBytes(), Frame.MAGIC.capacity());
      if (!ByteBufUtil.equals(input, 0, Frame.MAGIC, 0, length)) {
        metPlainPeer(TcpCause.PLAIN_PEER);
        return;
      }
      startDeadline();
      sawMagic = length == Frame.MAGIC.capacity();
      input.skipBytes(sawMagic ? length : 0);
    }
    for (Frame frame; sawMagic && !isOver() && (frame = Frame.decode(input)) != null; ) {
      received(frame);
    }
  }

  /** The peer has shut its side of TCP down. */
  void ended() {
    if (sawMagic) {
      input.clear();
      useTcp(TcpCause.CLOSING, "");
    } else {
      metPlainPeer(TcpCause.CLOSING);
    }
  }

  /** Releases whatever has not become the channel's. */
  void stop() {
    state = State.OVER;
    timers.forEach(timer -> timer.cancel(false));
    timers.clear();
    if (link != null) {
      CompletableFuture<?> unused = link.stop();
    } else if (endpoint != null) {
      release(endpoint);
    }
    link = null;
    endpoint = null;
  }

  /** Says whether these are the bytes that this side sent by TCP. */
  boolean prove(ByteBuffer echoed) {
    proved = echoed.equals(ByteBuffer.wrap(nonce));
    return proved;
  }

  /** The link has no more to do with the proof. */
  void proofArrived() throws ProtocolException {
    if (isClient && state == State.PROVING) {
      send(Frame.confirmation());
      useRdma();
    }
  }

  /** A server waits for the client to find that out too. */
  void pathFailed(Throwable cause) {
    link = null;
    endpoint = null;
    if (isClient) {
      refuse(
          TcpCause.of(cause) == TcpCause.NO_ROOM ? TcpCause.NO_ROOM : TcpCause.NO_PATH,
          cause.toString());
    }
  }

  private void received(Frame frame) throws ProtocolException {
    boolean isFirst = state == State.LISTENING || state == State.OFFERED;
    Frame.Type type = frame.type();
    if (state == State.SKIPPING) {
      useTcp(TcpCause.PLAIN_PEER, "");
    } else if (type == Frame.Type.REFUSAL && (isFirst || (state == State.PROVING && !isClient))) {
      useTcp(frame.cause(), "the peer's end");
    } else if (type == Frame.Type.UNKNOWN && isFirst) {
      refuse(TcpCause.UNKNOWN_VERSION, "the peer's is another");
    } else if (type == Frame.Type.OFFER && state == State.LISTENING) {
      open(frame);
    } else if (type == Frame.Type.OFFER && state == State.OFFERED) {
      connect(requireNonNull(endpoint), frame);
    } else if (type == Frame.Type.CONFIRMATION
        && state == State.PROVING
        && !isClient
        && proved
        && link != null) {
      useRdma();
    } else {
      throw new ProtocolException(
          "the peer's handshake has a frame %s that does not fit".formatted(type));
    }
  }

  private void metPlainPeer(TcpCause cause) {
    // The server skips one frame after the magic.
    if (state == State.OPENING) {
      send(Frame.refusal(cause));
    }
    useTcp(cause, "its first bytes are the application's");
  }

  private void open(@Nullable Frame theirs) {
    Card card = transport.card();
    state = State.OPENING;
    if (card == null || channel.isLeaving()) {
      refuse(card == null ? TcpCause.NO_CARD : TcpCause.CLOSING, transport.whyNoCard());
      return;
    }
    InetAddress near = channel.localAddress().getAddress();
    inBackground(
        () -> {
          RANDOM.nextBytes(nonce);
          return card.open(near);
        },
        opened -> {
          endpoint = opened;
          if (theirs == null) {
            state = State.OFFERED;
            offer(opened);
          } else {
            connect(opened, theirs);
          }
        },
        this::release);
  }

  private void connect(Endpoint own, Frame theirs) {
    state = State.OPENING;
    inBackground(
        () -> {
          own.connection.connect(theirs.address());
          return own;
        },
        connected -> {
          state = State.PROVING;
          RdmaLink made = new RdmaLink(channel, transport, connected, this, theirs.nonce());
          link = made;
          if (isClient) {
            after(
                deadlineNanos() / PROOFS_IN_DEADLINE,
                () -> refuse(TcpCause.NO_PATH, "the random number did not come back"));
          } else {
            offer(connected);
          }
          made.attach(isClient);
        },
        connected -> {});
  }

  private void offer(Endpoint own) {
    send(Frame.offer(own.connection.address(), nonce));
  }

  /** {@code late} gets a result that nobody waits for any more. */
  private void inBackground(
      Supplier<Endpoint> work, Consumer<Endpoint> next, Consumer<Endpoint> late) {
    CompletableFuture<?> unused =
        CompletableFuture.supplyAsync(work, transport.waiting)
            .whenComplete(
                (made, refusal) -> {
                  Runnable drop = () -> Optional.ofNullable(made).ifPresent(late);
                  channel.runOrElse(
                      () -> {
                        if (isOver()) {
                          drop.run();
                        } else if (refusal == null) {
                          next.accept(made);
                        } else {
                          Throwable cause = requireNonNull(refusal.getCause());
                          refuse(
                              cause instanceof IllegalArgumentException
                                  ? TcpCause.UNKNOWN_VERSION
                                  : TcpCause.of(cause),
                              String.valueOf(cause.getMessage()));
                        }
                      },
                      drop);
                });
  }

  private void release(Endpoint unused) {
    transport.waiting.execute(() -> requireNonNull(transport.card()).release(unused));
  }

  private void refuse(TcpCause cause, String detail) {
    if (!isOver()) {
      send(Frame.refusal(cause));
      useTcp(cause, detail);
    }
  }

  private void useTcp(TcpCause cause, String detail) {
    boolean isNew = state != State.SKIPPING;
    stop();
    if (isNew) {
      channel.useTcp(cause, detail);
    }
    channel.handshakeEnded(input);
  }

  private void useRdma() throws ProtocolException {
    if (input.isReadable()) {
      throw new ProtocolException("the peer sent bytes by TCP after it had chosen RDMA");
    }
    RdmaLink chosen = requireNonNull(link);
    link = null;
    endpoint = null;
    stop();
    channel.useRdma(chosen);
  }

  private void sendMagic() {
    if (!sentMagic) {
      sentMagic = true;
      ChannelFuture unused = channel.tcp.write(Frame.MAGIC.duplicate(), channel.tcp.voidPromise());
    }
  }

  private void send(Frame frame) {
    sendMagic();
    ChannelFuture unused = channel.tcp.writeAndFlush(frame.encode(), channel.tcp.voidPromise());
  }

  private void startDeadline() {
    if (!hasDeadline) {
      hasDeadline = true;
      after(
          deadlineNanos(),
          () -> {
            if (!isClient && !sawMagic) {
              metPlainPeer(TcpCause.PLAIN_PEER);
            } else {
              channel.abort(
                  new ConnectTimeoutException(
                      "%s has not finished the RDMA handshake in %s ms, the channel's CONNECT_TIMEOUT_MILLIS%s"
                          .formatted(
                              channel.remoteAddress(),
                              TimeUnit.NANOSECONDS.toMillis(deadlineNanos()),
                              isClient && !sawMagic
                                  ? ": a server must use RdmaChannels before its clients do"
                                  : "")));
            }
          });
    }
  }

  private long deadlineNanos() {
    int millis = channel.config().getConnectTimeoutMillis();
    return TimeUnit.MILLISECONDS.toNanos(millis > 0 ? millis : DEFAULT_MILLIS);
  }

  private void after(long nanos, Runnable step) {
    timers.add(
        channel.schedule(
            nanos,
            () -> {
              if (!isOver()) {
                step.run();
              }
            }));
  }
}
