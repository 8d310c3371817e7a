package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.util.ArrayList;
import java.util.List;

/** Wakes a thread that waits on sockets. */
final class Doorbell implements AutoCloseable {
  private final List<UnixSocket> pair = UnixSocket.pair();

  /** Ends the current wait, or else the next. It never blocks. */
  void ring() {
    try {
      pair.get(0).send(new byte[1], UnixSocket.NO_DESCRIPTOR);
    } catch (RdmaException full) {
      // Earlier rings have yet to be heard.
    }
  }

  /** As {@link UnixSocket#awaitAny}, but a ring ends it too. */
  List<UnixSocket> awaitAny(List<UnixSocket> sockets, int millis) {
    UnixSocket bell = pair.get(1);
    List<UnixSocket> polled = new ArrayList<>(sockets);
    polled.add(bell);
    List<UnixSocket> ready = new ArrayList<>(UnixSocket.awaitAny(polled, millis));
    if (ready.remove(bell)) {
      bell.receive(1, false);
    }
    return ready;
  }

  /** Call it once. */
  @Override
  public void close() {
    pair.forEach(UnixSocket::close);
  }
}
