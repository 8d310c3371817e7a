package io.mkey4j.spark;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.DownloadFile;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.DownloadFileWritableChannel;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.jspecify.annotations.Nullable;

/** This executor's session with one other. It reads one batch of blocks at a time. */
final class RemoteExecutor {
  /** Nothing is wrong with the blocks as far as is known, but RDMA cannot fetch them. */
  static final class Unavailable extends Exception {
    private static final long serialVersionUID = 1;

    final Fallbacks.Kind kind;

    Unavailable(Fallbacks.Kind kind, @Nullable String why) {
      super(why);
      this.kind = kind;
    }
  }

  /** Finds the executor's server. */
  interface Finder {
    RpcEndpointRef find() throws Exception;
  }

  private static final long PIECE = 4 << 20;
  private static final TransportConf TEMP_FILES =
      new TransportConf("shuffle", MapConfigProvider.EMPTY);

  private final String name;
  private final Finder finder;
  private final Connection.Builder connections;
  private final BufferPool pool;
  private final Duration timeout;
  private final LongAdder bytesRead;
  private volatile @Nullable Session session;
  private @Nullable String whyNever;
  private boolean hasConnected;
  private boolean hasRead;
  private long batch;

  private record Session(UUID id, RpcEndpointRef server, Connection connection) {}

  RemoteExecutor(
      String name,
      Finder finder,
      Connection.Builder connections,
      BufferPool pool,
      Duration timeout,
      LongAdder bytesRead) {
    this.name = name;
    this.finder = finder;
    this.connections = connections;
    this.pool = pool;
    this.timeout = timeout;
    this.bytesRead = bytesRead;
  }

  /**
   * Gives each block to {@code receiver} in turn, which retains it if it wants it.
   *
   * @param files where blocks go if they are too large for memory; null if they are not
   * @throws RdmaException if a read fails
   */
  synchronized void fetch(
      String[] blockIds, @Nullable DownloadFileManager files, Consumer<ManagedBuffer> receiver)
      throws Unavailable, IOException {
    Session open = connect();
    List<RemoteKey> keys = locate(open, blockIds);
    try {
      if (files == null) {
        toMemory(open.connection, keys, receiver);
      } else {
        toFiles(open.connection, keys, files, receiver);
      }
    } catch (RdmaException e) {
      if (e.reason() == Reason.TIMEOUT && !hasRead) {
        // No route, most likely. If the executor is lost, Spark's own fetch will find that out.
        whyNever = name + " cannot be reached by RDMA: " + e.getMessage();
        throw new Unavailable(Fallbacks.Kind.PEER, whyNever);
      }
      throw e;
    } finally {
      if (session != null) {
        Rpc.tell(open.server, BlockServer.RELEASE, open.id, batch);
      }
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
      old.connection.close();
      Rpc.tell(old.server, BlockServer.DISCONNECT, old.id);
    }
  }

  private Session connect() throws Unavailable {
    if (whyNever != null) {
      throw new Unavailable(Fallbacks.Kind.PEER, whyNever);
    }
    Session open = session;
    if (open == null) {
      try {
        open = new Session(UUID.randomUUID(), finder.find(), connections.open());
        session = open;
        open.connection.connect(
            (byte[]) Rpc.ask(open.server, BlockServer.CONNECT, open.id, open.connection.address()));
        hasConnected = true;
      } catch (Exception e) {
        disconnect();
        String why = "cannot connect to " + name + ": " + describe(e);
        // Each try at a port that is blocked would wait for the whole timeout.
        whyNever = hasConnected ? null : why;
        throw new Unavailable(Fallbacks.Kind.PEER, why);
      }
    }
    return open;
  }

  private List<RemoteKey> locate(Session open, String[] blockIds) throws Unavailable {
    Object answer;
    try {
      answer = Rpc.ask(open.server, BlockServer.LOCATE, open.id, ++batch, blockIds);
    } catch (Exception e) {
      disconnect();
      throw new Unavailable(Fallbacks.Kind.PEER, name + " gave no keys: " + describe(e));
    }
    if (!(answer instanceof byte[] keys)) {
      throw new Unavailable(Fallbacks.Kind.NO_ROOM, name + " cannot pin its map output: " + answer);
    }
    ByteBuffer in = ByteBuffer.wrap(keys);
    return Stream.of(blockIds).map(id -> RemoteKey.decode(in)).toList();
  }

  private void toMemory(
      Connection connection, List<RemoteKey> keys, Consumer<ManagedBuffer> receiver)
      throws Unavailable {
    List<PooledBuffer> buffers = new ArrayList<>();
    int given = 0;
    try {
      for (RemoteKey key : keys) {
        buffers.add(take(key.length()));
      }
      read(connection, keys, buffers);
      while (given < buffers.size()) {
        FetchedBlock block = new FetchedBlock(buffers.get(given));
        given++;
        try {
          receiver.accept(block);
        } finally {
          block.release();
        }
      }
    } finally {
      buffers.subList(given, buffers.size()).forEach(PooledBuffer::close);
    }
  }

  private void toFiles(
      Connection connection,
      List<RemoteKey> keys,
      DownloadFileManager files,
      Consumer<ManagedBuffer> receiver)
      throws Unavailable, IOException {
    try (PooledBuffer piece =
        take(Math.min(PIECE, keys.stream().mapToLong(RemoteKey::length).max().orElse(0)))) {
      for (RemoteKey key : keys) {
        DownloadFile file = files.createTempFile(TEMP_FILES);
        boolean kept = false;
        try (DownloadFileWritableChannel out = file.openForWriting()) {
          for (long done = 0; done < key.length(); done += PIECE) {
            RemoteKey part = key.slice(done, Math.min(PIECE, key.length() - done));
            read(connection, List.of(part), List.of(piece));
            for (ByteBuffer bytes = piece.view(0, (int) part.length()); bytes.hasRemaining(); ) {
              out.write(bytes);
            }
          }
          receiver.accept(out.closeAndRead());
          kept = files.registerTempFileToClean(file);
        } finally {
          if (!kept) {
            file.delete();
          }
        }
      }
    }
  }

  private PooledBuffer take(long length) throws Unavailable {
    try {
      return pool.take(length);
    } catch (RdmaException e) {
      throw new Unavailable(Fallbacks.Kind.NO_ROOM, e.getMessage());
    }
  }

  /** When this returns or throws, no read is in flight. */
  private void read(Connection connection, List<RemoteKey> keys, List<PooledBuffer> buffers) {
    try {
      for (int i = 0; i < keys.size(); i++) {
        while (!connection.read(i, keys.get(i), buffers.get(i), 0)) {
          collect(connection);
        }
      }
      while (connection.inFlight() > 0) {
        collect(connection);
      }
    } catch (Throwable e) {
      disconnect();
      throw e;
    }
    hasRead = true;
    bytesRead.add(keys.stream().mapToLong(RemoteKey::length).sum());
  }

  private void collect(Connection connection) {
    List<Completion> completions = connection.await(timeout);
    if (completions.isEmpty()) {
      throw new RdmaException(
          Reason.TIMEOUT, "no read from %s completed in %s s".formatted(name, timeout.toSeconds()));
    }
    completions.forEach(Completion::check);
  }

  // Spark wraps what went wrong in an exception that says only where it was awaited.
  private static String describe(Exception e) {
    return String.valueOf(e.getCause() != null ? e.getCause() : e);
  }
}
