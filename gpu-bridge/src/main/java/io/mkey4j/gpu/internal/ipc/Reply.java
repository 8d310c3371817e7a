package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * An exporter's answer to a token: a verdict (4 bytes) and where the token's base lies in the
 * dma-buf (8), with that descriptor. After a valid one, the connection stays open for as long as
 * the exporter does.
 */
record Reply(int verdict, @Nullable Dmabuf dmabuf) {
  static final int VALID = 0;
  static final int NOT_ISSUED = 1;
  static final int FREED = 2;

  private static final int NONE = -1;
  private static final int SIZE = 12;

  /** The caller owns the descriptor. */
  static Reply receive(UnixSocket socket) {
    UnixSocket.Packet packet = socket.receive(SIZE, true);
    ByteBuffer in = packet.bytes();
    boolean whole = in.remaining() == SIZE;
    return new Reply(
        whole ? in.getInt(0) : NONE,
        packet.descriptor() == UnixSocket.NO_DESCRIPTOR
            ? null
            : new Dmabuf(packet.descriptor(), whole ? in.getLong(Integer.BYTES) : 0));
  }

  void send(UnixSocket socket) {
    socket.send(
        Structs.bytes(
            ByteBuffer.allocate(SIZE)
                .putInt(verdict)
                .putLong(dmabuf == null ? 0 : dmabuf.offset())),
        dmabuf == null ? UnixSocket.NO_DESCRIPTOR : dmabuf.fd());
  }

  /** Throws unless the token holds. */
  void check(IpcToken token) {
    String problem =
        switch (verdict) {
          case VALID -> null;
          case NOT_ISSUED -> "has closed that export, or never issued this token";
          case FREED ->
              token.keysOnly() ? "has freed or remapped the memory" : "has freed the allocation";
          default -> "went away without an answer";
        };
    if (problem != null) {
      throw new RdmaException(Reason.STALE_TOKEN, "the exporter of " + token + " " + problem);
    }
  }
}
