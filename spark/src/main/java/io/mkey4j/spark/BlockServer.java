package io.mkey4j.spark;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.network.buffer.FileSegmentManagedBuffer;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.ShuffleBlockBatchId;
import org.apache.spark.storage.ShuffleBlockId;

/**
 * Gives reducers keys to this executor's map outputs.
 *
 * <p>Each reading executor has a session: a connection, and the leases of the one batch of blocks
 * that it is reading. They end when it says so, asks for the next batch, or loses its RPC
 * connection.
 */
final class BlockServer implements Rpc.Handler {
  static final String NAME = "mkey4j-blocks";

  /** With a new session's id and a connection's address. The answer is this side's address. */
  static final String CONNECT = "connect";

  /**
   * With a session's id, a batch's number and block ids. The answer is their keys, or a text if
   * there is no room.
   */
  static final String LOCATE = "locate";

  /** With a session's id and a batch's number. */
  static final String RELEASE = "release";

  /** With a session's id. */
  static final String DISCONNECT = "disconnect";

  private final KeyDomain domain;
  private final BlockManager blocks;
  private final Connection.Builder connections;
  private final Map<Object, Session> sessions = new ConcurrentHashMap<>();
  private final Map<Integer, Set<Path>> filesByShuffle = new ConcurrentHashMap<>();

  BlockServer(KeyDomain domain, BlockManager blocks, Connection.Builder connections) {
    this.domain = domain;
    this.blocks = blocks;
    this.connections = connections;
  }

  @Override
  public Object answer(RpcAddress sender, Object[] message) {
    if (message[0].equals(CONNECT)) {
      return connect(sender, message[1], (byte[]) message[2]);
    }
    Session session = sessions.get(message[1]);
    if (session == null) {
      throw new IllegalStateException("the session has ended");
    }
    switch ((String) message[0]) {
      case LOCATE -> {
        return session.locate((Long) message[2], (String[]) message[3]);
      }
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

  /** Releases the keys of a shuffle whose files have gone. Those in use go with their batches. */
  void forget(int shuffleId) {
    Set<Path> files = filesByShuffle.remove(shuffleId);
    if (files != null) {
      files.forEach(domain.files()::invalidate);
    }
  }

  void close() {
    sessions.keySet().forEach(this::end);
  }

  private byte[] connect(RpcAddress reader, Object id, byte[] address) {
    Connection connection = connections.open();
    try {
      connection.connect(address);
      sessions.put(id, new Session(reader, connection));
      return connection.address();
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

  private Lease lease(String name) {
    BlockId id = BlockId.apply(name);
    int shuffleId =
        id instanceof ShuffleBlockBatchId batch
            ? batch.shuffleId()
            : ((ShuffleBlockId) id).shuffleId();
    FileSegmentManagedBuffer block = (FileSegmentManagedBuffer) blocks.getLocalBlockData(id);
    Path file = block.getFile().toPath();
    filesByShuffle.computeIfAbsent(shuffleId, unused -> ConcurrentHashMap.newKeySet()).add(file);
    return domain.files().acquire(file, block.getOffset(), block.getLength());
  }

  private final class Session {
    final RpcAddress reader;
    private final Connection connection;
    private final List<Lease> leases = new ArrayList<>();
    private long batch;
    private boolean closed;

    Session(RpcAddress reader, Connection connection) {
      this.reader = reader;
      this.connection = connection;
    }

    synchronized Object locate(long number, String[] names) {
      if (closed) {
        throw new IllegalStateException("the session has ended");
      }
      release(batch);
      batch = number;
      byte[] keys = new byte[names.length * RemoteKey.ENCODED_LENGTH];
      ByteBuffer out = ByteBuffer.wrap(keys);
      try {
        for (String name : names) {
          leases.add(lease(name));
        }
        Lease.remoteAll(leases).forEach(key -> out.put(key.encode()));
        return keys;
      } catch (RdmaException e) {
        release(number);
        return String.valueOf(e.getMessage());
      } catch (Throwable e) {
        release(number);
        throw e;
      }
    }

    // The release of one batch may be handled after the request for the next.
    synchronized void release(long number) {
      if (number == batch) {
        Lease.closeAll(leases);
        leases.clear();
      }
    }

    synchronized void close() {
      closed = true;
      connection.close();
      release(batch);
    }
  }
}
