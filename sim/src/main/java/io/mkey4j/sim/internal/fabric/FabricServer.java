package io.mkey4j.sim.internal.fabric;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Answers the requests of this user's other processes. It has a socket and a thread only while a
 * queue here is connected to one there.
 */
public final class FabricServer {
  private static final long PAUSE_NANOS = 10_000_000;

  private final long host;
  private final Function<FabricRequest, FabricRequest.Answer> responder;
  private int users;
  private @Nullable Listening listening;

  public FabricServer(long host, Function<FabricRequest, FabricRequest.Answer> responder) {
    this.host = host;
    this.responder = responder;
  }

  /** The socket of the process whose GIDs start with {@code host}. */
  static UUID socketOf(long host) {
    return new UUID(host, 0);
  }

  public synchronized void retain() {
    if (listening == null) {
      UnixSocket socket = UnixSocket.listen(socketOf(host), null);
      try {
        Listening started = new Listening(socket);
        Thread thread = new Thread(null, started::serve, "mkey4j-sim-fabric", 0, false);
        thread.setDaemon(true);
        thread.start();
        listening = started;
      } catch (Throwable e) {
        socket.close();
        throw e;
      }
    }
    users++;
  }

  public synchronized void release() {
    if (--users == 0 && listening != null) {
      listening.stop();
      listening = null;
    }
  }

  private final class Listening {
    private final UnixSocket listener;
    private final List<UnixSocket> sockets = new ArrayList<>();
    private final CompletableFuture<Boolean> ended = new CompletableFuture<>();
    private volatile boolean stopping;

    Listening(UnixSocket listener) {
      this.listener = listener;
      sockets.add(listener);
    }

    void stop() {
      stopping = true;
      listener.shutDown();
      ended.join();
      listener.close();
    }

    void serve() {
      try {
        while (!stopping) {
          for (UnixSocket socket : UnixSocket.awaitAny(sockets, -1)) {
            if (socket.equals(listener)) {
              accept();
            } else if (!answer(socket)) {
              sockets.remove(socket);
              socket.close();
            }
          }
        }
      } finally {
        sockets.subList(1, sockets.size()).forEach(UnixSocket::close);
        ended.complete(true);
      }
    }

    private void accept() {
      try {
        UnixSocket client = listener.accept();
        if (client.peerIsThisUser()) {
          sockets.add(client);
        } else {
          client.close();
        }
      } catch (RdmaException stoppedOrOutOfDescriptors) {
        LockSupport.parkNanos(stopping ? 0 : PAUSE_NANOS);
      }
    }

    // A client waits for each answer, so there is room to send it.
    private boolean answer(UnixSocket client) {
      try {
        ByteBuffer packet = client.receive(FabricRequest.MAX_PACKET, false).bytes();
        if (!packet.hasRemaining()) {
          return false;
        }
        client.send(
            responder.apply(FabricRequest.decode(packet)).encode(), UnixSocket.NO_DESCRIPTOR);
        return true;
      } catch (RuntimeException goneOrMalformed) {
        return false;
      }
    }
  }
}
