package io.mkey4j.spark;

import io.mkey4j.ksm.GrantScope;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.rpc.RpcAddress;
import org.jspecify.annotations.Nullable;

/**
 * Gives reducers keys to this executor's map outputs.
 *
 * <p>Each reading executor has a session: a connection, and the one batch of blocks that it is
 * reading. The batch ends when it says so, asks for the next, loses its RPC connection or lets the
 * deadline pass.
 */
final class BlockServer implements Rpc.Handler {
  static final String NAME = "mkey4j-blocks";

  /**
   * With a new session's id, the identity of the server that is meant and a connection's address.
   * The answer is this server's identity and address.
   */
  static final String CONNECT = "connect";

  /**
   * With a session's id, a batch's number and block ids. The answer is their keys, or a text if
   * there is no room.
   */
  static final String LOCATE = "locate";

  /** With a session's id. */
  static final String RENEW = "renew";

  /** With a session's id and a batch's number. */
  static final String RELEASE = "release";

  /** With a session's id. */
  static final String DISCONNECT = "disconnect";

  private final String identity;
  private final MapOutputs outputs;
  private final Connection.Builder connections;
  private final Map<Object, Session> sessions = new ConcurrentHashMap<>();
  private volatile boolean closed;

  BlockServer(String identity, MapOutputs outputs, Connection.Builder connections) {
    this.identity = identity;
    this.outputs = outputs;
    this.connections = connections;
  }

  @Override
  public Object answer(RpcAddress sender, Object[] message) {
    if (message[0].equals(CONNECT)) {
      // Block ids repeat in every application, and a port passes from one to the next.
      if (!identity.equals(message[2])) {
        throw new IllegalStateException("its port now belongs to another executor");
      }
      return new Object[] {identity, connect(sender, message[1], (byte[]) message[3])};
    }
    Session session = sessions.get(message[1]);
    if (session == null) {
      throw new IllegalStateException("the session has ended");
    }
    session.heard = System.nanoTime();
    switch ((String) message[0]) {
      case LOCATE -> {
        return session.locate((Long) message[2], (String[]) message[3]);
      }
      case RENEW -> session.renew();
      case RELEASE -> session.release((Long) message[2]);
      default -> end(message[1]);
    }
    return true;
  }

  void disconnected(RpcAddress address) {
    sessions.forEach(
        (id, session) -> {
          if (session.reader.equals(address)) {
            end(id);
          }
        });
  }

  /** A host that dies closes no socket. A live reader has given its session up by then. */
  void endIdle(Duration idle) {
    sessions.forEach(
        (id, session) -> {
          if (System.nanoTime() - session.heard > idle.toNanos()) {
            end(id);
          }
        });
  }

  void close() {
    closed = true;
    sessions.keySet().forEach(this::end);
  }

  private byte[] connect(RpcAddress reader, Object id, byte[] address) {
    // A reader has one session. Its last may have been made after it gave up waiting.
    disconnected(reader);
    Connection connection = connections.open();
    try {
      connection.connect(address);
      sessions.put(id, new Session(reader, connection));
      byte[] ours = connection.address();
      if (closed) {
        end(id);
      }
      return ours;
    } catch (Throwable e) {
      connection.close();
      throw e;
    }
  }

  private void end(Object id) {
    Session session = sessions.remove(id);
    if (session != null) {
      session.close();
    }
  }

  private final class Session {
    final RpcAddress reader;
    volatile long heard = System.nanoTime();
    private final Connection connection;
    private @Nullable GrantScope scope;
    private long batch;
    private boolean ended;

    Session(RpcAddress reader, Connection connection) {
      this.reader = reader;
      this.connection = connection;
    }

    synchronized Object locate(long number, String[] blockIds) {
      if (ended) {
        throw new IllegalStateException("the session has ended");
      }
      release(batch);
      batch = number;
      try {
        MapOutputs.Batch opened = outputs.open(reader.toString(), blockIds);
        scope = opened.scope();
        ByteBuffer keys = ByteBuffer.allocate(blockIds.length * RemoteKey.ENCODED_LENGTH);
        opened.keys().forEach(key -> keys.put(key.encode()));
        return keys.array();
      } catch (RdmaException e) {
        if (e.reason() == RdmaException.Reason.DEVICE_LOST) {
          throw e;
        }
        return String.valueOf(e.getMessage());
      }
    }

    synchronized void renew() {
      if (scope != null) {
        scope.renew();
      }
    }

    // The release of one batch may be handled after the request for the next.
    synchronized void release(long number) {
      if (number == batch && scope != null) {
        scope.close();
        scope = null;
      }
    }

    synchronized void close() {
      ended = true;
      connection.close();
      release(batch);
    }
  }
}
