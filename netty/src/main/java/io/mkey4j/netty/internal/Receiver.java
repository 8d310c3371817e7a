package io.mkey4j.netty.internal;

import io.mkey4j.ksm.Lease;
import io.mkey4j.netty.internal.card.Card;
import io.mkey4j.netty.internal.card.Endpoint;
import io.mkey4j.verbs.RemoteKey;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Puts what the peer sends in order, and reads through its keys as far ahead as the application
 * keeps up. What a peer can make it hold is bounded by the {@link Sender}'s window and keys, and by
 * that.
 */
final class Receiver {
  private static final int MAX_READ = 1 << 20;
  private static final int AHEAD_WHILE_READING = 4 << 20;

  /** One of the peer's keys, and the bytes of the messages that came after it. */
  private static final class Source {
    final RemoteKey key;
    long requested;
    long arrived;
    @Nullable ByteBuf following;

    Source(RemoteKey key) {
      this.key = key;
    }
  }

  private final RdmaSocketChannel channel;
  private final Card card;
  private final Endpoint endpoint;
  private final Counters.Way counts;
  private final Consumer<Runnable> afterRead;
  private final Deque<Source> sources = new ArrayDeque<>();
  private final Deque<ByteBuf> targets = new ArrayDeque<>();
  private int reads;
  private long bytesInReads;
  private boolean spareInUse;
  private int keysRead;
  private int windowUsed;
  private int windowFreed;
  private boolean ended;

  /** {@code afterRead} is given what must run when the read that has just been posted succeeds. */
  Receiver(
      RdmaSocketChannel channel,
      Card card,
      Endpoint endpoint,
      Counters.Way counts,
      Consumer<Runnable> afterRead) {
    this.channel = channel;
    this.card = card;
    this.endpoint = endpoint;
    this.counts = counts;
    this.afterRead = afterRead;
  }

  boolean hasEnded() {
    return ended;
  }

  void addBytes(ByteBuffer bytes) throws ProtocolException {
    int length = bytes.remaining();
    windowUsed += length;
    check(!ended && windowUsed <= Sender.WINDOW, "more bytes than it may");
    counts.received.add(length);
    Source last = sources.peekLast();
    if (last == null) {
      windowFreed += length;
      channel.inbound.addCopy(bytes);
    } else {
      last.following =
          last.following != null ? last.following : ByteBufAllocator.DEFAULT.ioBuffer(length);
      last.following.writeBytes(bytes);
    }
  }

  void addKey(RemoteKey key) throws ProtocolException {
    check(!ended && sources.size() + keysRead < Sender.MAX_KEYS, "more keys than it may");
    // Each read takes a buffer, which the bound on bytes would not count.
    check(key.length() > Sender.IN_MESSAGES, "a key to bytes that belong in messages");
    sources.add(new Source(key));
  }

  void end() throws ProtocolException {
    check(!ended && sources.isEmpty(), "an end before its bytes");
    ended = true;
    channel.inbound.end(null);
  }

  boolean owesUpdate() {
    return keysRead > 0 || (hasRoom() && windowFreed >= Sender.WINDOW / 4);
  }

  int takeKeysRead() {
    int taken = keysRead;
    keysRead = 0;
    return taken;
  }

  int takeWindow() {
    int taken = hasRoom() ? windowFreed : 0;
    windowFreed -= taken;
    windowUsed -= taken;
    return taken;
  }

  /** Posts the reads that there is room for. */
  void read() {
    for (Source source : sources) {
      while (source.requested < source.key.length()) {
        long ahead = channel.config().isAutoRead() ? AHEAD_WHILE_READING : MAX_READ;
        if (reads == Endpoint.READS
            || bytesInReads + channel.inbound.bytes() >= ahead
            || !readNext(source)) {
          return;
        }
      }
    }
  }

  // A target's bytes stay its request's until the queue pair has gone.
  void stop() {
    targets.forEach(ByteBuf::release);
    targets.clear();
    sources.stream()
        .map(source -> source.following)
        .filter(Objects::nonNull)
        .forEach(ByteBuf::release);
    sources.clear();
  }

  private boolean hasRoom() {
    return channel.inbound.bytes() < Sender.WINDOW;
  }

  private boolean readNext(Source source) {
    int wanted = (int) Math.min(MAX_READ, source.key.length() - source.requested);
    ByteBuf target = card.local.tryDirectBuffer(wanted, Integer.MAX_VALUE);
    if (target == null && spareInUse) {
      return false;
    }
    int length = target != null ? wanted : Math.min(wanted, Endpoint.SPARE);
    RemoteKey part = source.key.slice(source.requested, length);
    if (target == null) {
      spareInUse = true;
      endpoint.readIntoSpare(part);
    } else {
      targets.add(target);
      try (Lease lease = card.local.lease(target, 0, length)) {
        endpoint.read(part, lease);
      }
    }
    source.requested += length;
    bytesInReads += length;
    reads++;
    afterRead.accept(() -> arrived(length, target == null));
    return true;
  }

  private void arrived(int length, boolean inSpare) {
    reads--;
    bytesInReads -= length;
    counts.received.add(length);
    if (inSpare) {
      spareInUse = false;
      channel.inbound.addCopy(endpoint.spare(length));
    } else {
      channel.inbound.add(targets.remove().writerIndex(length));
    }
    Source source = sources.element();
    source.arrived += length;
    if (source.arrived == source.key.length()) {
      sources.remove();
      keysRead++;
      if (source.following != null) {
        windowFreed += source.following.readableBytes();
        channel.inbound.add(source.following);
      }
    }
  }

  private static void check(boolean holds, String what) throws ProtocolException {
    if (!holds) {
      throw new ProtocolException("the peer sent " + what);
    }
  }
}
