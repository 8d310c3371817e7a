package io.mkey4j.sim.internal.fabric;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A queue's way to its peer in another process. One thread at a time sends, and any may close it.
 */
public final class FabricLink {
  // Longer than a card waits, since a card also answers while its process is paused.
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  @GuardedBy("this")
  private @Nullable UnixSocket socket;

  @GuardedBy("this")
  private boolean sending;

  @GuardedBy("this")
  private boolean closed;

  /** Empty if nobody answers, after which the queue is broken and sends no more. */
  public Optional<FabricRequest.Answer> send(FabricRequest request) {
    try {
      UnixSocket open = begin(request);
      if (open == null || !open.peerIsThisUser()) {
        return Optional.empty();
      }
      open.send(request.encode(), UnixSocket.NO_DESCRIPTOR);
      ByteBuffer packet = open.receive(FabricRequest.MAX_PACKET, false).bytes();
      return Optional.of(packet).filter(ByteBuffer::hasRemaining).map(FabricRequest.Answer::decode);
    } catch (RdmaException unreachable) {
      return Optional.empty();
    } finally {
      end();
    }
  }

  /** Ends a wait for an answer too. */
  public synchronized void close() {
    closed = true;
    if (socket != null && sending) {
      socket.shutDown();
    } else if (socket != null) {
      socket.close();
      socket = null;
    }
  }

  private @Nullable UnixSocket begin(FabricRequest request) {
    synchronized (this) {
      sending = true;
      if (closed || socket != null) {
        return socket;
      }
    }
    UnixSocket connected =
        UnixSocket.connect(FabricServer.socketOf(request.to().gidHigh()), null, TIMEOUT);
    synchronized (this) {
      socket = connected;
      return closed ? null : connected;
    }
  }

  private synchronized void end() {
    sending = false;
    if (closed) {
      close();
    }
  }
}
