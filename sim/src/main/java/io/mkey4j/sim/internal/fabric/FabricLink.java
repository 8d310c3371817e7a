package io.mkey4j.sim.internal.fabric;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A queue's way to its peer in another process. One thread at a time. */
public final class FabricLink {
  // Longer than a card waits, since a card also answers while its process is paused.
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  private @Nullable UnixSocket socket;

  /** Empty if nobody answers, after which the queue is broken and sends no more. */
  public Optional<FabricRequest.Answer> send(FabricRequest request) {
    try {
      if (socket == null) {
        socket = UnixSocket.connect(FabricServer.socketOf(request.to().gidHigh()), null, TIMEOUT);
        if (!socket.peerIsThisUser()) {
          return Optional.empty();
        }
      }
      socket.send(request.encode(), UnixSocket.NO_DESCRIPTOR);
      ByteBuffer packet = socket.receive(FabricRequest.MAX_PACKET, false).bytes();
      return Optional.of(packet).filter(ByteBuffer::hasRemaining).map(FabricRequest.Answer::decode);
    } catch (RdmaException unreachable) {
      return Optional.empty();
    }
  }

  public void close() {
    if (socket != null) {
      socket.close();
      socket = null;
    }
  }
}
