package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.ByteBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An exporter's answer to a token: a verdict (4 bytes), where the token's base lies in the dma-buf
 * (8) and the {@link Terms} (24), with that descriptor. After a valid one, the connection stays
 * open for as long as the exporter does, and carries each {@link Notice}.
 */
record Reply(int verdict, @Nullable Dmabuf dmabuf, Terms terms) {
  static final int VALID = 0;
  static final int NOT_ISSUED = 1;
  static final int FREED = 2;

  private static final int NONE = -1;
  // Releases up to 0.3 send and read no terms.
  private static final int SHORT_SIZE = 12;
  private static final int SIZE = 36;

  /**
   * What an importer needs in order to count the memory while it is idle.
   *
   * @param deviceBytes the GPU's memory; 0 if no notice will come, so that it must not stay idle
   * @param firstId the buffer id of the first allocation under it
   * @param heldBytes the whole of those allocations; 0 if they are attached, and do not count
   */
  record Terms(long deviceBytes, long firstId, long heldBytes) {
    static final Terms UNWATCHED = new Terms(0, 0, 0);

    /** Null if the memory does not count. */
    @Nullable Footprint footprint(IpcToken token, Backend backend) {
      if (deviceBytes > 0 && heldBytes == 0) {
        return null;
      }
      long bytes = Math.max(heldBytes, token.size());
      return new Footprint(
          token.device(),
          backend.idleLimit(Math.max(deviceBytes, 0)),
          List.of(new Footprint.Part(List.of(token.endpoint(), firstId, bytes), bytes, null)));
    }
  }

  static Reply refusal(int verdict) {
    return new Reply(verdict, null, Terms.UNWATCHED);
  }

  /** The caller owns the descriptor. */
  static Reply receive(UnixSocket socket) {
    UnixSocket.Packet packet = socket.receive(SIZE, true);
    ByteBuffer in = packet.bytes();
    boolean whole = in.remaining() >= SHORT_SIZE;
    return new Reply(
        whole ? in.getInt(0) : NONE,
        packet.descriptor() == UnixSocket.NO_DESCRIPTOR
            ? null
            : new Dmabuf(packet.descriptor(), whole ? in.getLong(Integer.BYTES) : 0),
        in.remaining() == SIZE
            ? new Terms(in.position(SHORT_SIZE).getLong(), in.getLong(), in.getLong())
            : Terms.UNWATCHED);
  }

  void send(UnixSocket socket) {
    socket.send(
        Structs.bytes(
            ByteBuffer.allocate(SIZE)
                .putInt(verdict)
                .putLong(dmabuf == null ? 0 : dmabuf.offset())
                .putLong(terms.deviceBytes)
                .putLong(terms.firstId)
                .putLong(terms.heldBytes)),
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
