package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * An exporter's word that it no longer watches some memory, which may have been freed: the vendor
 * (4 bytes), and the base, size and buffer id that its tokens have (8 each).
 */
record Notice(int vendor, long base, long size, long bufferId) {
  private static final int SIZE = 28;

  static Notice about(IpcToken token) {
    return new Notice(
        IpcToken.codeOf(token.vendor()), token.base(), token.size(), token.bufferId());
  }

  /** Null if the exporter has gone, or has sent something else. */
  static @Nullable Notice receive(UnixSocket socket) {
    try {
      ByteBuffer in = socket.receive(SIZE, false).bytes();
      return in.remaining() == SIZE
          ? new Notice(in.getInt(), in.getLong(), in.getLong(), in.getLong())
          : null;
    } catch (RdmaException broken) {
      return null;
    }
  }

  void send(UnixSocket socket) {
    socket.send(
        Structs.bytes(
            ByteBuffer.allocate(SIZE).putInt(vendor).putLong(base).putLong(size).putLong(bufferId)),
        UnixSocket.NO_DESCRIPTOR);
  }
}
