package io.mkey4j.sim.internal.fabric;

import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.seam.WorkRequest.Operation;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * One step of a work request, as its responder gets it.
 *
 * @param work of a send, its iova is this step's offset in the message, and its operand the whole
 *     length
 * @param written the bytes of a write or a send, from its position to its limit
 */
public record FabricRequest(Endpoint from, Endpoint to, WorkRequest work, ByteBuffer written) {
  /** The most bytes that one packet moves. It fits the smallest usual socket buffer. */
  public static final int MAX_PAYLOAD = 64 << 10;

  private static final List<Operation> OPERATIONS = List.of(Operation.values());
  private static final int HEADER = 128;
  private static final int ADDRESS = Connection.ADDRESS_LENGTH;

  static final int MAX_PACKET = HEADER + MAX_PAYLOAD;

  /** An {@code ibv_wc_status}, and what a read or an atomic found. */
  public record Answer(int status, ByteBuffer bytes) {
    public static Answer of(int status) {
      return new Answer(status, ByteBuffer.allocate(0));
    }

    byte[] encode() {
      return ByteBuffer.allocate(1 + bytes.remaining())
          .put((byte) status)
          .put(bytes.slice())
          .array();
    }

    static Answer decode(ByteBuffer packet) {
      return new Answer(packet.get(), packet);
    }
  }

  /** The local key stays with the requester. */
  byte[] encode() {
    return ByteBuffer.allocate(HEADER + written.remaining())
        .put(from.encode())
        .put(to.encode())
        .putInt(OPERATIONS.indexOf(work.operation()))
        .putLong(work.iova())
        .putInt(work.rkey())
        .putLong(work.length())
        .putLong(work.operand())
        .putLong(work.replacement())
        .position(HEADER)
        .put(written.slice())
        .array();
  }

  static FabricRequest decode(ByteBuffer packet) {
    Endpoint from = Endpoint.decode(bytesOf(packet.slice(0, ADDRESS)));
    Endpoint to = Endpoint.decode(bytesOf(packet.slice(ADDRESS, ADDRESS)));
    packet.position(2 * ADDRESS);
    WorkRequest work =
        new WorkRequest(
            OPERATIONS.get(packet.getInt()),
            0,
            0,
            packet.getLong(),
            packet.getInt(),
            packet.getLong(),
            packet.getLong(),
            packet.getLong());
    if (work.length() > MAX_PAYLOAD) {
      throw new IllegalArgumentException("a packet asks for " + work.length() + " bytes");
    }
    return new FabricRequest(from, to, work, packet.position(HEADER));
  }

  public static byte[] bytesOf(ByteBuffer buffer) {
    byte[] bytes = new byte[buffer.remaining()];
    buffer.slice().get(bytes);
    return bytes;
  }
}
