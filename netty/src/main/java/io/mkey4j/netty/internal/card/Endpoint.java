package io.mkey4j.netty.internal.card;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.util.stream.IntStream;

/**
 * A channel's queue pair, and its one buffer: slots to receive into, slots to send from, and room
 * for a read while the pool has none. The buffer has no remote right, and its bytes outlast its
 * pool.
 */
public final class Endpoint {
  public static final int SLOT = 4096;
  public static final int RECEIVES = 8;
  public static final int SENDS = 4;
  public static final int READS = 8;
  public static final int SPARE = 16 << 10;

  private static final int SPARE_AT = (RECEIVES + SENDS) * SLOT;
  public static final int SIZE = SPARE_AT + SPARE;

  public final Connection connection;

  /** Runs on any thread, when the connection should be polled. */
  public volatile Runnable whenReady = () -> {};

  private final SharedBuffer buffer;
  private final ByteBuffer bytes;
  private int nextSend;

  Endpoint(BufferPool pool, Connection.Builder builder) {
    buffer = SharedBuffer.take(pool, SIZE);
    try {
      bytes = buffer.sharedView();
      connection = builder.depth(SENDS + READS).messages(RECEIVES).open();
    } catch (Throwable e) {
      buffer.release();
      throw e;
    }
    try {
      connection.batch(() -> IntStream.range(0, RECEIVES).forEach(this::receive));
    } catch (Throwable e) {
      close();
      throw e;
    }
  }

  public void receive(int slot) {
    check(connection.receive(slot, buffer.buffer(), (long) slot * SLOT, SLOT));
  }

  public ByteBuffer received(Completion receive) {
    return bytes.slice((int) receive.id() * SLOT, (int) receive.length());
  }

  /** Where the next message is to be written. Fewer than {@link #SENDS} must be in flight. */
  public ByteBuffer nextMessage() {
    return bytes.slice((RECEIVES + nextSend) * SLOT, SLOT);
  }

  public void send(int length) {
    check(connection.send(0, buffer.buffer(), (long) (RECEIVES + nextSend) * SLOT, length));
    nextSend = (nextSend + 1) % SENDS;
  }

  public void read(RemoteKey source, MemoryKey target) {
    check(connection.read(0, source, target, 0));
  }

  public void readIntoSpare(RemoteKey source) {
    check(connection.read(0, source, buffer.buffer(), SPARE_AT));
  }

  public ByteBuffer spare(int length) {
    return bytes.slice(SPARE_AT, length);
  }

  /** Closes the queue pair from any thread. The channel finds that out, and gives up the buffer. */
  public void cutOff() {
    connection.close();
    whenReady.run();
  }

  public void close() {
    try {
      connection.close();
    } finally {
      buffer.release();
    }
  }

  private static void check(boolean posted) {
    if (!posted) {
      throw new IllegalStateException("the channel has overrun its queue pair");
    }
  }
}
