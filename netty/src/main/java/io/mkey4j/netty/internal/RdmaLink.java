package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.mkey4j.netty.internal.card.Card;
import io.mkey4j.netty.internal.card.Endpoint;
import io.mkey4j.netty.internal.wire.Message;
import io.mkey4j.verbs.Completion;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ProtocolException;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Moves a channel's bytes over its queue pair.
 *
 * <p>A message needs a credit: one of the peer's receives. Those are always posted again at once,
 * so that neither direction can block the other, and back pressure is left to the {@link Sender}'s
 * window and keys. The last credit is spent only on a message that returns some, so the two sides
 * are never both without.
 */
final class RdmaLink implements Link {
  // The peer closes TCP only after its card has seen our card take the end, which is then about to
  // show.
  private static final long END_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

  private final RdmaSocketChannel channel;
  private final Transport transport;
  private final Card card;
  private final Endpoint endpoint;
  private final Handshake handshake;
  private final byte[] peersNonce;
  private final Sender sender;
  private final Receiver receiver;

  /** What follows each send and read, in the order in which they complete. */
  private final Deque<Runnable> inFlight = new ArrayDeque<>();

  private int sends;
  private int credits = Endpoint.RECEIVES;
  private int creditsOwed;
  private boolean proofDue;
  private boolean proofSent;
  private boolean proved;
  private boolean chosen;
  private boolean endDue;
  private boolean endSent;
  private boolean endConfirmed;
  private boolean advancing;
  private boolean again;
  private @Nullable CompletableFuture<?> stopped;

  RdmaLink(
      RdmaSocketChannel channel,
      Transport transport,
      Endpoint endpoint,
      Handshake handshake,
      byte[] peersNonce) {
    this.channel = channel;
    this.transport = transport;
    this.card = requireNonNull(transport.card());
    this.endpoint = endpoint;
    this.handshake = handshake;
    this.peersNonce = peersNonce;
    this.sender = new Sender(channel, transport);
    this.receiver = new Receiver(channel, card, endpoint, transport.counters.rdma, inFlight::add);
  }

  /** Starts polling, once the queue pair is connected. */
  void attach(boolean provesFirst) {
    proofDue = provesFirst;
    endpoint.whenReady = () -> channel.runOrElse(this::poll, () -> {});
    poll();
  }

  /** The handshake has chosen this. */
  void choose() {
    chosen = true;
    transport.counters.rdma.channels.increment();
  }

  /** The peer has closed, or has died. */
  void tcpEnded() {
    poll();
    Runnable end =
        () -> {
          poll();
          fail(
              new SocketException(
                  receiver.hasEnded()
                      ? "the peer has closed the connection"
                      : "the connection was reset: the peer went without closing it, so bytes may"
                          + " be missing"));
        };
    Future<?> unused = channel.schedule(receiver.hasEnded() ? 0 : END_NANOS, end);
  }

  @Override
  public void advance() {
    if (advancing) {
      again = true;
      return;
    }
    advancing = true;
    try {
      do {
        again = false;
        if (stopped == null) {
          endpoint.connection.batch(this::post);
        }
        // Listeners run here, and may do anything to the channel.
        if (chosen && stopped == null) {
          again |= sender.confirm();
        }
      } while (again);
    } catch (RuntimeException | OutOfMemoryError e) {
      fail(e instanceof UncheckedIOException unchecked ? requireNonNull(unchecked.getCause()) : e);
    } finally {
      advancing = false;
    }
  }

  @Override
  public boolean endOutput(boolean closing) {
    if (!endDue) {
      endDue = true;
      advance();
    }
    return endConfirmed || stopped != null;
  }

  @Override
  public CompletableFuture<?> stop() {
    if (stopped == null) {
      // First, since the sender's listeners may get here again.
      CompletableFuture<Object> done = new CompletableFuture<>();
      stopped = done;
      transport.counters.rdma.channels.add(chosen ? -1 : 0);
      receiver.stop();
      inFlight.clear();
      CompletableFuture<?> unused =
          sender
              .stop()
              .whenComplete(
                  (dead, refusal) -> {
                    if (refusal == null) {
                      done.complete(true);
                    } else {
                      done.completeExceptionally(refusal);
                    }
                  });
      transport.waiting.execute(() -> card.release(endpoint));
    }
    return stopped;
  }

  private void poll() {
    if (stopped != null) {
      return;
    }
    try {
      List<Completion> completions = endpoint.connection.poll();

      for (Completion completion : completions) {
        completion.check();
        if (completion.isReceive()) {
          received(Message.decode(endpoint.received(completion)));
        } else {
          inFlight.remove().run();
        }
      }
      endpoint.connection.batch(() -> completions.forEach(this::receiveAgain));
      if (proved && !chosen) {
        handshake.proofArrived();
      }
    } catch (IOException | RuntimeException | OutOfMemoryError e) {
      fail(e);
      return;
    }
    // First, so that an answer takes the credits with it.
    channel.inbound.deliver();
    advance();
    channel.progressed();
  }

  private void receiveAgain(Completion completion) {
    if (completion.isReceive()) {
      endpoint.receive((int) completion.id());
      creditsOwed++;
    }
  }

  private void received(Message message) throws ProtocolException {
    credits += message.receives();
    if (credits > Endpoint.RECEIVES) {
      throw new ProtocolException("the peer returned more receives than were used");
    } else if (proved == (message.type() == Message.Type.PROOF)
        || (!proved && !handshake.prove(message.body()))) {
      throw new ProtocolException("the queue pair does not lead to the peer of the TCP connection");
    }
    sender.returned(message.keys(), message.window());
    switch (message.type()) {
      case PROOF -> {
        proved = true;
        proofDue = true;
      }
      case DATA -> receiver.addBytes(message.body());
      case KEY -> receiver.addKey(message.key());
      case END -> receiver.end();
      case UPDATE -> {}
    }
  }

  private void post() {
    if (chosen) {
      sender.plan();
    }
    while (sends < Endpoint.SENDS && credits > (creditsOwed > 0 ? 0 : 1) && sendNext()) {
      // Each sends one message.
    }
    // After the messages, which a read before them would delay.
    receiver.read();
  }

  private boolean sendNext() {
    ByteBuffer message = endpoint.nextMessage().position(Message.HEADER);
    Sender.Sent sent = chosen ? sender.fill(message) : null;
    if (sent != null) {
      send(message, sent.type(), sent::delivered);
      sender.plan();
    } else if (proofDue && !proofSent) {
      proofSent = true;
      send(message.put(peersNonce), Message.Type.PROOF, () -> {});
    } else if (endDue && !endSent) {
      endSent = true;
      send(message, Message.Type.END, () -> endConfirmed = true);
    } else if (proofSent && (creditsOwed >= Endpoint.RECEIVES / 2 || receiver.owesUpdate())) {
      send(message, Message.Type.UPDATE, () -> {});
    } else {
      return false;
    }
    return true;
  }

  private void send(ByteBuffer message, Message.Type type, Runnable delivered) {
    Message.putHeader(message, type, creditsOwed, receiver.takeKeysRead(), receiver.takeWindow());
    endpoint.send(message.position());
    creditsOwed = 0;
    credits--;
    sends++;
    inFlight.add(
        () -> {
          sends--;
          delivered.run();
        });
  }

  private void fail(Throwable cause) {
    if (stopped != null) {
      return;
    } else if (!chosen) {
      CompletableFuture<?> unused = stop();
      handshake.pathFailed(cause);
      return;
    }

    boolean hadEnded = receiver.hasEnded();
    channel.linkFailed(
        cause instanceof IOException
            ? cause
            : new IOException("the RDMA connection failed: " + cause.getMessage(), cause),
        hadEnded);
  }
}
