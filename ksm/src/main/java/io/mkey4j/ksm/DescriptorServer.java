package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.SocketAbi;
import io.mkey4j.verbs.internal.os.UnixSocket;
import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Receives descriptors from other processes of this user, for {@link Request#ofDmabuf}. Java's own
 * sockets cannot. A client connects with {@code AF_UNIX} and {@code SOCK_SEQPACKET}, and sends
 * messages that each have one descriptor, by {@code SCM_RIGHTS}, and up to {@value #MAX_BYTES}
 * bytes.
 *
 * <p>All of it is safe across threads. A close ends a wait with {@link IllegalStateException}, and
 * an interrupt ends it with an {@link RdmaException} whose reason is {@code CANCELLED}.
 */
public final class DescriptorServer implements AutoCloseable {
  /** The most bytes in a message. */
  public static final int MAX_BYTES = 4096;

  // How often a wait looks for a close or an interrupt, neither of which ends a poll.
  private static final int CHECK_MILLIS = 100;

  // With /proc/self/fd/N/ before it, it fits a socket's address.
  private static final Pattern NAME = Pattern.compile("\\p{Print}{1,80}");

  private final Path file;
  private final OpenSocket listener;

  private DescriptorServer(Path file, UnixSocket socket) {
    this.file = file;
    this.listener = new OpenSocket(socket, "the descriptor server at " + Text.oneLine(file));
    listener.whenDeallocated(this::removeFile);
  }

  /**
   * Listens on a new socket file, which is removed on close.
   *
   * @throws IllegalArgumentException unless the file's own name is 1 to 80 ASCII characters
   * @throws RdmaException with {@code UNAVAILABLE} if the file exists or cannot be made
   */
  public static DescriptorServer listen(Path file) {
    Path absolute = requireNonNull(file, "file").toAbsolutePath();
    Path name = absolute.getFileName();
    if (name == null || !NAME.matcher(name.toString()).matches()) {
      throw new IllegalArgumentException(
          "a socket's name must be 1 to 80 ASCII characters, unlike that of " + Text.oneLine(file));
    }
    try {
      return new DescriptorServer(
          absolute, UnixSocket.listen(name.toString(), absolute.getParent()));
    } catch (RdmaException | UncheckedIOException e) {
      String cause =
          Files.exists(absolute, LinkOption.NOFOLLOW_LINKS)
              ? "it exists: remove it if no server uses it"
              : e.getMessage();
      throw new RdmaException(
          RdmaException.Reason.UNAVAILABLE,
          "cannot listen on %s: %s".formatted(Text.oneLine(file), cause),
          0,
          0,
          0,
          e);
    }
  }

  /** Waits for a client, which closes with this at the latest. Another user's is disconnected. */
  public Client accept() {
    while (true) {
      Client client = listener.whenReady(socket -> admit(socket.accept()));
      if (client != null) {
        return client;
      }
    }
  }

  /** Closes the clients too, but not their messages. Idempotent. */
  @Override
  public void close() {
    listener.close();
  }

  private @Nullable Client admit(UnixSocket socket) {
    OpenSocket client = new OpenSocket(socket, "a client of " + listener);
    boolean admitted = false;
    try {
      admitted = socket.peerIsThisUser() && client.tryDependOn(listener);
      return admitted ? new Client(client) : null;
    } finally {
      if (!admitted) {
        client.startClose();
      }
    }
  }

  private void removeFile() {
    try {
      Files.deleteIfExists(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The connection to one process. */
  public static final class Client implements AutoCloseable {
    private final OpenSocket connection;

    private Client(OpenSocket connection) {
      this.connection = connection;
    }

    /**
     * Waits for a message, which the caller closes; empty once the client has gone.
     *
     * @throws IllegalArgumentException if it has no descriptor or is too long. It is then dropped
     */
    public Optional<Message> receive() {
      UnixSocket.Packet packet = connection.whenReady(Client::next);
      int length = packet.bytes().remaining();
      if (packet.descriptor() == UnixSocket.NO_DESCRIPTOR) {
        if (length > 0) {
          throw new IllegalArgumentException(connection + " sent a message with no descriptor");
        }
        return Optional.empty();
      }
      if (length > MAX_BYTES) {
        Libc.close(packet.descriptor());
        throw new IllegalArgumentException(
            "%s sent a message of more than %s bytes".formatted(connection, MAX_BYTES));
      }
      return Optional.of(new Message(packet.descriptor(), packet.bytes()));
    }

    /**
     * Sends one message, without waiting.
     *
     * @throws RdmaException if the client has gone, or has left too many unread
     */
    public void send(byte[] bytes) {
      requireNonNull(bytes, "bytes");
      connection.enter();
      try {
        connection.socket.send(bytes, UnixSocket.NO_DESCRIPTOR);
      } finally {
        connection.exit();
      }
    }

    /** Idempotent. */
    @Override
    public void close() {
      connection.close();
    }

    private static UnixSocket.Packet next(UnixSocket socket) {
      try {
        return socket.receive(MAX_BYTES + 1, true);
      } catch (RdmaException e) {
        // The client left an answer unread when it went.
        if (e.errno() != SocketAbi.ECONNRESET) {
          throw e;
        }
        return new UnixSocket.Packet(ByteBuffer.allocate(0), UnixSocket.NO_DESCRIPTOR);
      }
    }
  }

  /** A descriptor, and the bytes that came with it. */
  public static final class Message implements AutoCloseable {
    private final int descriptor;
    private final ByteBuffer bytes;
    private final AtomicBoolean closed = new AtomicBoolean();

    private Message(int descriptor, ByteBuffer bytes) {
      this.descriptor = descriptor;
      this.bytes = bytes;
    }

    /**
     * The descriptor's number in this process.
     *
     * @throws IllegalStateException if this is closed
     */
    public int descriptor() {
      if (closed.get()) {
        throw new IllegalStateException("the message is closed, and so is its descriptor");
      }
      return descriptor;
    }

    /** A new big-endian view of the bytes. */
    public ByteBuffer bytes() {
      return bytes.asReadOnlyBuffer();
    }

    /** Closes the descriptor. Registrations of it stay. Idempotent. */
    @Override
    public void close() {
      if (closed.compareAndSet(false, true)) {
        Libc.close(descriptor);
      }
    }
  }

  /** A socket whose number is not given up while a call uses it. */
  private static final class OpenSocket extends Node {
    private final UnixSocket socket;
    private final String name;

    OpenSocket(UnixSocket socket, String name) {
      this.socket = socket;
      this.name = name;
    }

    <T extends @Nullable Object> T whenReady(Function<UnixSocket, T> take) {
      enter();
      try {
        while (!Thread.currentThread().isInterrupted()) {
          boolean ready = !UnixSocket.awaitAny(List.of(socket), CHECK_MILLIS).isEmpty();
          checkOpen();
          try {
            if (ready) {
              return take.apply(socket);
            }
          } catch (RdmaException e) {
            // Another thread was quicker.
            if (e.errno() != LibcAbi.EAGAIN) {
              throw e;
            }
          }
        }
        throw new RdmaException(
            RdmaException.Reason.CANCELLED, "the wait on " + name + " was interrupted");
      } finally {
        exit();
      }
    }

    @Override
    protected void deallocate() {
      socket.close();
    }

    @Override
    public String toString() {
      return name;
    }
  }
}
