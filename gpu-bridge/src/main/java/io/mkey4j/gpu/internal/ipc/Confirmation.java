package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.SocketAbi;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * An exporter's word that a token holds. Closing it releases whatever has not been taken from it.
 */
final class Confirmation implements AutoCloseable {
  private static final Duration PATIENCE = Duration.ofSeconds(10);

  private @Nullable UnixSocket connection;
  private @Nullable Dmabuf dmabuf;

  private Reply.Terms terms = Reply.Terms.UNWATCHED;

  private Confirmation() {}

  /** Asks the token's exporter, in the folder if its socket is there. It may wait for seconds. */
  static Confirmation of(IpcToken token, @Nullable Path folder) {
    Path file = folder == null ? null : UnixSocket.fileOf(token.endpoint(), folder);
    boolean inFolder = file != null && Files.exists(file);
    Confirmation confirmation = new Confirmation();
    try {
      confirmation.ask(token, inFolder ? folder : null);
      return confirmation;
    } catch (Throwable e) {
      confirmation.close();
      if (!(e instanceof RdmaException failure) || failure.errno() == 0) {
        throw e;
      }
      if (file != null && failure.errno() == SocketAbi.ECONNREFUSED) {
        // Its exporter has crashed, and cannot remove it.
        ExportServer.remove(file);
      }
      throw explained(token, failure);
    }
  }

  Reply.Terms terms() {
    return terms;
  }

  @Nullable Dmabuf dmabuf() {
    return dmabuf;
  }

  /** The caller now owns the descriptor. */
  void keepDmabuf() {
    dmabuf = null;
  }

  /** The connection, which ends when the exporter does. The caller now owns it; null once taken. */
  @Nullable UnixSocket takeConnection() {
    UnixSocket taken = connection;
    connection = null;
    return taken;
  }

  @Override
  public void close() {
    if (dmabuf != null) {
      Libc.close(dmabuf.fd());
      dmabuf = null;
    }
    if (connection != null) {
      connection.close();
      connection = null;
    }
  }

  private void ask(IpcToken token, @Nullable Path folder) {
    UnixSocket socket = UnixSocket.connect(token.endpoint(), folder, PATIENCE);
    connection = socket;
    if (!socket.peerIsThisUser()) {
      throw new RdmaException(
          Reason.PERMISSION, "the exporter of " + token + " runs as another user");
    }
    socket.send(token.encode(), UnixSocket.NO_DESCRIPTOR);
    Reply reply = Reply.receive(socket);
    dmabuf = reply.dmabuf();
    terms = reply.terms();
    reply.check(token);
  }

  private static RdmaException explained(IpcToken token, RdmaException e) {
    String exporter = "the exporter of " + token;
    return switch (e.errno()) {
      case LibcAbi.EAGAIN ->
          Errno.explained(
              e,
              Reason.TIMEOUT,
              "%s did not answer in %s s".formatted(exporter, PATIENCE.toSeconds()));
      case SocketAbi.ECONNREFUSED ->
          Errno.explained(
              e,
              Reason.STALE_TOKEN,
              exporter
                  + " has gone, or is on another host, or is in another network namespace and"
                  + " shares no gpu.socket_dir with this process");
      case LibcAbi.EACCES ->
          Errno.explained(
              e,
              Reason.PERMISSION,
              exporter + " has a socket that this user may not use: " + e.getMessage());
      default ->
          Errno.explained(e, Reason.UNKNOWN, "cannot ask " + exporter + ": " + e.getMessage());
    };
  }
}
