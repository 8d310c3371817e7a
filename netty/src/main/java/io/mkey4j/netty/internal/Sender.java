package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Lease;
import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.mkey4j.netty.internal.card.Card;
import io.mkey4j.netty.internal.card.Endpoint;
import io.mkey4j.netty.internal.card.FileRegions;
import io.mkey4j.netty.internal.wire.Message;
import io.mkey4j.verbs.RemoteKey;
import io.netty.buffer.ByteBuf;
import io.netty.channel.DefaultFileRegion;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Turns a channel's writes into messages. A large part with a key is read by the peer where it
 * lies. A long row of other parts is copied into a buffer that has one. The rest is joined into
 * messages, and so is whatever is refused a key or a buffer.
 */
final class Sender {
  /** From this length on, a key costs less than a copy. */
  static final int LARGE = 32 << 10;

  /** How many bytes of messages, and how many keys, the peer must hold unread. */
  static final int WINDOW = 256 << 10;

  static final int MAX_KEYS = 16;

  private static final int MAX_KEYED_BYTES = 16 << 20;
  // A key shows no progress until all of it has been read.
  private static final int MAX_KEY_LENGTH = 4 << 20;
  private static final int MAX_COPY = 1 << 20;

  /** No key is this short. */
  static final int IN_MESSAGES = Endpoint.SENDS * Endpoint.SLOT;

  /** Bytes that go one way. {@code copy} is the buffer beneath them, if they have been copied. */
  private record Planned(Part part, @Nullable PeerKey key, @Nullable ByteBuf copy) {}

  /** A message's bytes, until they are confirmed. */
  static final class Sent {
    private final long length;
    private final @Nullable Planned keyed;
    private boolean arrived;

    private Sent(long length, @Nullable Planned keyed) {
      this.length = length;
      this.keyed = keyed;
    }

    Message.Type type() {
      return keyed == null ? Message.Type.DATA : Message.Type.KEY;
    }

    void delivered() {
      arrived |= keyed == null;
    }
  }

  private final RdmaSocketChannel channel;
  private final Transport transport;
  private final Card card;
  private final Deque<Planned> planned = new ArrayDeque<>();
  private final Deque<Sent> unconfirmed = new ArrayDeque<>();
  private final Deque<Sent> unread = new ArrayDeque<>();
  private int window = WINDOW;
  private int keys;
  private long keyedBytes;
  private long plainBytes;

  Sender(RdmaSocketChannel channel, Transport transport) {
    this.channel = channel;
    this.transport = transport;
    this.card = requireNonNull(transport.card());
  }

  /** Chooses the way for the next bytes, and starts their keys. */
  void plan() {
    for (Part part;
        plainBytes < IN_MESSAGES
            && keys < MAX_KEYS
            && keyedBytes < MAX_KEYED_BYTES
            && (part = channel.outbound.peek()) != null; ) {
      if (hasKey(part) && planKey(part)) {
        continue;
      }
      // A long part may get a buffer once the messages before it have gone.
      if (plainBytes > 0 && part.remaining() > IN_MESSAGES) {
        return;
      }
      if (!planCopy()) {
        Part taken = channel.outbound.take(Math.min(part.remaining(), IN_MESSAGES));
        planned.add(new Planned(taken, null, null));
        plainBytes += taken.remaining();
      }
    }
  }

  /** Writes the next message's body, if there is one. */
  @Nullable Sent fill(ByteBuffer body) {
    Planned first = planned.peek();
    RemoteKey key =
        first == null || first.key == null || first.key.isPending() ? null : first.key.remote();
    Sent sent;
    if (key != null) {
      body.put(key.encode());
      sent = new Sent(key.length(), planned.remove());
      unread.add(sent);
    } else {
      int length = copyPlanned(body.limit(Math.min(body.limit(), body.position() + window)));
      body.limit(body.capacity());
      if (length == 0) {
        return null;
      }
      window -= length;
      sent = new Sent(length, null);
    }
    unconfirmed.add(sent);
    return sent;
  }

  /** As a message's header says. */
  void returned(int keysRead, int moreWindow) throws ProtocolException {
    if (keysRead > unread.size() || moreWindow > WINDOW - window) {
      throw new ProtocolException("the peer confirmed more than was sent");
    }
    window += moreWindow;
    for (int i = 0; i < keysRead; i++) {
      Sent read = unread.remove();
      read.arrived = true;
      CompletableFuture<?> unused = keyOf(read).revoke();
    }
  }

  /**
   * Completes the writes whose bytes have arrived, and whose keys are dead. It says whether there
   * were any.
   */
  boolean confirm() {
    long bytes = 0;
    for (Sent first;
        (first = unconfirmed.peek()) != null && first.arrived;
        bytes += unconfirmed.remove().length) {
      if (first.keyed != null) {
        if (!keyOf(first).revoke().isDone()) {
          break;
        }
        keyOf(first).revoke().join();
        transport.counters.sentWithoutCopy.add(first.keyed.copy == null ? first.length : 0);
        forget(first.keyed, first.length);
      }
    }
    transport.counters.rdma.sent.add(bytes);
    return channel.outbound.confirm(bytes) || bytes > 0;
  }

  /** As {@link Link#stop}. What had arrived by now is then confirmed. */
  CompletableFuture<?> stop() {
    List<Planned> keyed =
        Stream.concat(planned.stream(), unconfirmed.stream().map(sent -> sent.keyed))
            .filter(each -> each != null && each.key != null)
            .toList();
    long arrived =
        unconfirmed.stream().takeWhile(sent -> sent.arrived).mapToLong(sent -> sent.length).sum();
    planned.clear();
    unconfirmed.clear();
    unread.clear();
    List<CompletableFuture<?>> revoked = new ArrayList<>();
    for (Planned each : keyed) {
      forget(each, 0);
      if (channel.eventLoop().isShuttingDown()) {
        requireNonNull(each.key).revokeNow();
      } else {
        revoked.add(requireNonNull(each.key).revoke());
      }
    }
    return CompletableFuture.allOf(revoked.toArray(CompletableFuture<?>[]::new))
        .thenRunAsync(
            () -> {
              transport.counters.rdma.sent.add(arrived);
              channel.outbound.confirm(arrived);
            },
            channel::runNowOrSoon);
  }

  private boolean hasKey(Part part) {
    return part.remaining() >= LARGE
        && !part.mustBeCopied
        && (part.buffer == null || card.has(part.buffer));
  }

  private boolean planKey(Part part) {
    long offset = part.position;
    long length = Math.min(part.remaining(), MAX_KEY_LENGTH);
    CompletableFuture<Lease> lease;
    DefaultFileRegion region = part.region;
    if (region != null) {
      if (!region.isOpen() && part.position == region.transferred()) {
        part.fileKey = FileRegions.open(region);
      }
      Object fileKey = part.fileKey;
      lease =
          CompletableFuture.supplyAsync(
              () -> FileRegions.acquire(card.domain, region, fileKey, offset, length),
              transport.waiting);
    } else {
      try {
        lease = leaseOn(requireNonNull(part.buffer), (int) offset, (int) length);
      } catch (IllegalArgumentException | IllegalStateException partlyElsewhere) {
        part.mustBeCopied = true;
        return false;
      }
    }
    add(new Planned(channel.outbound.take(length), new PeerKey(channel, lease), null));
    return true;
  }

  private boolean planCopy() {
    // A row that is left to the messages is not measured again for each of its parts.
    if (plainBytes > 0) {
      return false;
    }
    long length = 0;
    for (Part part : channel.outbound.parts()) {
      if (length >= MAX_COPY || hasKey(part)) {
        break;
      }
      length += part.remaining();
    }
    int size = (int) Math.min(length, MAX_COPY);
    ByteBuf copy = size > IN_MESSAGES ? card.readable.tryDirectBuffer(size, size) : null;
    if (copy == null) {
      return false;
    }
    try {
      for (ByteBuffer room = copy.nioBuffer(0, size); room.hasRemaining(); ) {
        move(requireNonNull(channel.outbound.peek()), room);
      }
      add(
          new Planned(
              new Part(copy.writerIndex(size)),
              new PeerKey(channel, leaseOn(copy, 0, size)),
              copy));
    } catch (Throwable e) {
      copy.release();
      throw e;
    }
    return true;
  }

  private int copyPlanned(ByteBuffer body) {
    int length = 0;
    for (Planned next;
        body.hasRemaining()
            && (next = planned.peek()) != null
            && (next.key == null || (!next.key.isPending() && next.key.remote() == null)); ) {
      int moved = move(next.part, body);
      length += moved;
      if (next.key == null) {
        plainBytes -= moved;
      } else {
        keyedBytes -= moved;
      }
      if (next.part.remaining() == 0 && planned.remove().key != null) {
        CompletableFuture<?> unused = requireNonNull(next.key).revoke();
        forget(next, 0);
      }
    }
    return length;
  }

  private void add(Planned keyed) {
    planned.add(keyed);
    keys++;
    keyedBytes += keyed.part.remaining();
  }

  // A copy's bytes stay its lease's until the key is dead.
  private void forget(Planned keyed, long bytes) {
    keys--;
    keyedBytes -= bytes;
    if (keyed.copy != null) {
      keyed.copy.release();
    }
  }

  private static PeerKey keyOf(Sent sent) {
    return requireNonNull(requireNonNull(sent.keyed).key);
  }

  private static CompletableFuture<Lease> leaseOn(ByteBuf buffer, int index, int length) {
    return CompletableFuture.completedFuture(
        ((RegisteredByteBufAllocator) buffer.alloc()).lease(buffer, index, length));
  }

  private static int move(Part part, ByteBuffer target) {
    try {
      return part.moveTo(target);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
