package io.mkey4j.spark;

import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.spark.SparkException;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.jspecify.annotations.Nullable;

/**
 * This executor's session with one other. It reads one batch of blocks at a time, and after a
 * failure leaves that executor alone for a pause that doubles.
 */
final class RemoteExecutor {
  /** What the sessions of an executor share. */
  record Context(
      ServerFinder finder,
      Connection.Builder connections,
      Buffers buffers,
      Duration timeout,
      LongAdder bytesRead) {}

  /**
   * After so many timeouts a reader closes a session that it has not used. Its server waits for a
   * few more.
   */
  static final int IDLE_TIMEOUTS = 9;

  private record Session(UUID id, RpcEndpointRef server, Connection connection) {}

  private final Context context;
  private final String host;
  private final String executorId;
  private volatile @Nullable Session session;
  private final Backoff backoff;
  private volatile String whyPaused = "";
  private long batch;
  private volatile long renewed;

  RemoteExecutor(Context context, String host, String executorId) {
    this.context = context;
    this.backoff = new Backoff(context.timeout);
    this.host = host;
    this.executorId = executorId;
  }

  /**
   * Gives each block to {@code receiver} in turn, which retains it if it wants it.
   *
   * @param files where blocks go if they are too large for memory; null if they are not
   */
  synchronized void fetch(
      String[] blockIds, @Nullable DownloadFileManager files, Consumer<ManagedBuffer> receiver)
      throws Unavailable {
    checkNotPaused();
    disconnectIfIdle();
    Session open = connect();
    List<RemoteKey> keys = locate(open, blockIds);
    renewed = System.nanoTime();
    BlockReader reader =
        new BlockReader(
            open.connection,
            context.buffers,
            context.timeout,
            bytes -> progress(open, bytes),
            receiver);
    try {
      if (files == null) {
        reader.toMemory(keys);
      } else {
        reader.toFiles(keys, files);
      }
      backoff.succeeded();
    } catch (IOException | RuntimeException | OutOfMemoryError e) {
      throw failed(Fallbacks.Kind.READ, "could not be read", e);
    } finally {
      if (session != null) {
        Rpc.tell(open.server, BlockServer.RELEASE, open.id, batch);
      }
    }
  }

  /** Does not wait for a fetch. */
  void checkNotPaused() throws Unavailable {
    if (backoff.isPaused()) {
      throw new Unavailable(Fallbacks.Kind.PEER, whyPaused);
    }
  }

  /** Whether it has no session, and has not failed lately. */
  boolean isForgettable() {
    return session == null && !backoff.hasFailedLately();
  }

  boolean isIdle() {
    return session != null
        && System.nanoTime() - renewed > context.timeout.toNanos() * IDLE_TIMEOUTS;
  }

  synchronized void disconnectIfIdle() {
    if (isIdle()) {
      disconnect();
    }
  }

  boolean isAt(RpcAddress address) {
    Session open = session;
    return open != null && address.equals(open.server.address());
  }

  /** Closes the connection, after which the card writes to no buffer. */
  synchronized void disconnect() {
    Session old = session;
    session = null;
    if (old != null) {
      try {
        old.connection.close();
      } finally {
        Rpc.tell(old.server, BlockServer.DISCONNECT, old.id);
      }
    }
  }

  private Session connect() throws Unavailable {
    Session open = session;
    if (open == null) {
      try {
        ServerFinder.Server server = context.finder.find(host, executorId);
        open = new Session(UUID.randomUUID(), server.endpoint(), context.connections.open());
        session = open;
        Object[] answer =
            (Object[])
                Rpc.ask(
                    open.server,
                    context.timeout,
                    BlockServer.CONNECT,
                    open.id,
                    server.identity(),
                    open.connection.address());
        if (!server.identity().equals(answer[0])) {
          throw new IllegalStateException("another executor answered on its port");
        }
        open.connection.connect((byte[]) answer[1]);
      } catch (Exception | OutOfMemoryError e) {
        throw failed(Fallbacks.Kind.PEER, "could not be connected to", e);
      }
    }
    return open;
  }

  private List<RemoteKey> locate(Session open, String[] blockIds) throws Unavailable {
    Object answer;
    try {
      answer =
          Rpc.ask(open.server, context.timeout, BlockServer.LOCATE, open.id, ++batch, blockIds);
      if (answer instanceof byte[] keys) {
        ByteBuffer in = ByteBuffer.wrap(keys);
        return Stream.of(blockIds).map(id -> RemoteKey.decode(in)).toList();
      }
    } catch (Exception | OutOfMemoryError e) {
      throw failed(Fallbacks.Kind.PEER, "gave no keys", e);
    }
    throw new Unavailable(
        Fallbacks.Kind.NO_ROOM, "executor " + executorId + " cannot pin its map output: " + answer);
  }

  private void progress(Session open, long bytes) {
    context.bytesRead.add(bytes);
    if (System.nanoTime() - renewed > context.timeout.toNanos()) {
      renewed = System.nanoTime();
      Rpc.tell(open.server, BlockServer.RENEW, open.id);
    }
  }

  private Unavailable failed(Fallbacks.Kind kind, String what, Throwable e) {
    // Spark wraps what went wrong in an exception that says only where it was awaited.
    Throwable cause = e instanceof SparkException && e.getCause() != null ? e.getCause() : e;
    String why = "executor %s %s: %s".formatted(executorId, what, cause);
    whyPaused = why;
    backoff.failed();
    disconnect();
    return new Unavailable(kind, why);
  }
}
