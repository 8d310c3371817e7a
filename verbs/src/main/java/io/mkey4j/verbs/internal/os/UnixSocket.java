package io.mkey4j.verbs.internal.os;

import static io.mkey4j.verbs.internal.os.SocketAbi.*;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A packet socket that carries descriptors, which Java's own cannot. Its address is abstract, so
 * that a crash leaves nothing behind, or a file, which crosses network namespaces. Both ends check
 * the other's user.
 */
public final class UnixSocket implements AutoCloseable {
  public static final int NO_DESCRIPTOR = -1;

  private static final Library LIBRARY = Library.libc(() -> C.class);
  private static final int BACKLOG = 128;

  // A fixed prefix means that no token can lead to another program's socket.
  private static final String PREFIX = "mkey4j-";

  /** A packet, which is empty if the other end has gone. The receiver owns its descriptor. */
  public record Packet(ByteBuffer bytes, int descriptor) {}

  private final int fd;

  private UnixSocket(int fd) {
    this.fd = fd;
  }

  /**
   * Neither it nor the sockets that it accepts ever block. With a folder, it makes {@link #fileOf}.
   */
  public static UnixSocket listen(UUID endpoint, @Nullable Path folder) {
    return listen(PREFIX + endpoint, folder);
  }

  /** The same under any name of ASCII characters. */
  public static UnixSocket listen(String name, @Nullable Path folder) {
    return create(
        SocketAbi.SOCK_NONBLOCK,
        socket -> {
          withAddress(
              name,
              folder,
              address -> call("bind", () -> C.bind(socket.fd, address, address.length)));
          call("listen", () -> C.listen(socket.fd, BACKLOG));
        });
  }

  public static UnixSocket connect(UUID endpoint, @Nullable Path folder, Duration timeout) {
    return connect(PREFIX + endpoint, folder, timeout);
  }

  public static UnixSocket connect(String name, @Nullable Path folder, Duration timeout) {
    return create(
        0,
        socket -> {
          socket.setTimeout(timeout);
          withAddress(
              name,
              folder,
              address -> call("connect", () -> C.connect(socket.fd, address, address.length)));
        });
  }

  /** Two that are connected to each other, and never block. */
  public static List<UnixSocket> pair() {
    LIBRARY.require();
    int[] fds = new int[2];
    call("socketpair", () -> C.socketpair(AF_UNIX, PACKETS | SocketAbi.SOCK_NONBLOCK, 0, fds));
    return List.of(new UnixSocket(fds[0]), new UnixSocket(fds[1]));
  }

  public static Path fileOf(UUID endpoint, Path folder) {
    return folder.resolve(PREFIX + endpoint);
  }

  /** Those that have a packet or a client, or whose other end has gone. It waits for ever at -1. */
  public static List<UnixSocket> awaitAny(List<UnixSocket> sockets, int millis) {
    ByteBuffer polled = Structs.of(sockets.size() * SocketAbi.POLLFD_SIZE);
    for (int i = 0; i < sockets.size(); i++) {
      polled
          .putInt(i * SocketAbi.POLLFD_SIZE, sockets.get(i).fd)
          .putShort(i * SocketAbi.POLLFD_SIZE + SocketAbi.POLLFD_EVENTS, (short) SocketAbi.POLLIN);
    }
    call("poll", () -> C.poll(Structs.bytes(polled), sockets.size(), millis));
    return IntStream.range(0, sockets.size())
        .filter(i -> polled.getShort(i * SocketAbi.POLLFD_SIZE + SocketAbi.POLLFD_RESULT) != 0)
        .mapToObj(sockets::get)
        .toList();
  }

  public UnixSocket accept() {
    return new UnixSocket(
        (int) call("accept4", () -> C.accept4(fd, 0, 0, SOCK_CLOEXEC | SocketAbi.SOCK_NONBLOCK)));
  }

  /** A wait that runs out fails with {@code EAGAIN}. */
  private void setTimeout(Duration timeout) {
    byte[] value = Structs.bytes(Structs.of(TIMEVAL_SIZE).putLong(timeout.toSeconds()));
    for (int option : new int[] {SO_RCVTIMEO, SO_SNDTIMEO}) {
      call("setsockopt", () -> C.setsockopt(fd, SOL_SOCKET, option, value, value.length));
    }
  }

  public boolean peerIsThisUser() {
    ByteBuffer credentials = Structs.of(UCRED_SIZE);
    call(
        "getsockopt",
        () ->
            C.getsockopt(
                fd, SOL_SOCKET, SO_PEERCRED, Structs.bytes(credentials), new int[] {UCRED_SIZE}));
    return credentials.getInt(UCRED_UID) == C.geteuid();
  }

  public void send(byte[] bytes, int descriptor) {
    try (Memory block = new Memory(IOVEC_SIZE + CONTROL_SPACE + (long) bytes.length)) {
      byte[] message =
          message(block, bytes.length, descriptor == NO_DESCRIPTOR ? 0 : CONTROL_SPACE);
      block.setLong(IOVEC_SIZE, CONTROL_LENGTH);
      block.setInt(IOVEC_SIZE + CONTROL_LEVEL, SOL_SOCKET);
      block.setInt(IOVEC_SIZE + CONTROL_TYPE, SCM_RIGHTS);
      block.setInt(IOVEC_SIZE + CONTROL_DATA, descriptor);
      block.write(IOVEC_SIZE + CONTROL_SPACE, bytes, 0, bytes.length);
      call("sendmsg", () -> C.sendmsg(fd, message, MSG_NOSIGNAL));
    }
  }

  /** Descriptors beyond the one that may be wanted are closed by the kernel. */
  public Packet receive(int capacity, boolean wantDescriptor) {
    try (Memory block = new Memory(IOVEC_SIZE + CONTROL_SPACE + (long) capacity)) {
      byte[] message = message(block, capacity, wantDescriptor ? CONTROL_LENGTH : 0);
      int length = (int) call("recvmsg", () -> C.recvmsg(fd, message, MSG_CMSG_CLOEXEC));
      boolean carried =
          block.getLong(IOVEC_SIZE) == CONTROL_LENGTH
              && block.getInt(IOVEC_SIZE + CONTROL_TYPE) == SCM_RIGHTS;
      int flags = ByteBuffer.wrap(message).order(ByteOrder.nativeOrder()).getInt(MESSAGE_FLAGS);
      if (wantDescriptor && !carried && (flags & MSG_CTRUNC) != 0) {
        throw new RdmaException(
            RdmaException.Reason.UNKNOWN,
            "a descriptor was sent, but the kernel dropped it: check this process's limit on open"
                + " files");
      }
      return new Packet(
          ByteBuffer.wrap(block.getByteArray(IOVEC_SIZE + CONTROL_SPACE, length)),
          carried ? block.getInt(IOVEC_SIZE + CONTROL_DATA) : NO_DESCRIPTOR);
    }
  }

  /** Makes {@link #awaitAny} report it. */
  public void shutDown() {
    C.shutdown(fd, SHUT_RDWR);
  }

  /** Call it once. */
  @Override
  public void close() {
    Libc.close(fd);
  }

  /** Lays out an iovec, a control message and the payload in {@code block}. */
  private static byte[] message(Memory block, int payload, int control) {
    long start = Pointer.nativeValue(block);
    block.clear();
    block.setLong(0, start + IOVEC_SIZE + CONTROL_SPACE);
    block.setLong(IOVEC_LEN, payload);
    return Structs.bytes(
        Structs.of(MESSAGE_SIZE)
            .putLong(MESSAGE_IOV, start)
            .putLong(MESSAGE_IOVLEN, 1)
            .putLong(MESSAGE_CONTROL, control == 0 ? 0 : start + IOVEC_SIZE)
            .putLong(MESSAGE_CONTROLLEN, control));
  }

  private static UnixSocket create(int flags, Consumer<UnixSocket> setUp) {
    LIBRARY.require();
    UnixSocket socket =
        new UnixSocket((int) call("socket", () -> C.socket(AF_UNIX, PACKETS | flags, 0)));
    try {
      setUp.accept(socket);
      return socket;
    } catch (Throwable e) {
      socket.close();
      throw e;
    }
  }

  private static void withAddress(String name, @Nullable Path folder, Consumer<byte[]> use) {
    if (folder == null) {
      use.accept(address("\0" + name));
      return;
    }
    // An address has room for 108 bytes, which the folder's own path may exceed.
    int opened = Libc.openForReading(folder);
    try {
      use.accept(address("/proc/self/fd/" + opened + "/" + name));
    } finally {
      Libc.close(opened);
    }
  }

  private static byte[] address(String path) {
    byte[] name = path.getBytes(StandardCharsets.US_ASCII);
    return Structs.bytes(
        Structs.of(ADDRESS_PATH + name.length).putShort((short) AF_UNIX).put(name));
  }

  private static long call(String name, LongSupplier call) {
    while (true) {
      long result = call.getAsLong();
      if (result >= 0) {
        return result;
      }
      int errno = Native.getLastError();
      if (errno != EINTR) {
        throw Errno.failure(name + " on a Unix socket", errno);
      }
    }
  }

  private static final class C {
    static native int socket(int domain, int type, int protocol);

    static native int socketpair(int domain, int type, int protocol, int[] fds);

    static native int poll(byte[] fds, long count, int millis);

    static native int bind(int fd, byte[] address, int length);

    static native int listen(int fd, int backlog);

    static native int accept4(int fd, long address, long length, int flags);

    static native int connect(int fd, byte[] address, int length);

    static native int setsockopt(int fd, int level, int option, byte[] value, int length);

    static native int getsockopt(int fd, int level, int option, byte[] value, int[] length);

    static native long sendmsg(int fd, byte[] message, int flags);

    static native long recvmsg(int fd, byte[] message, int flags);

    static native int shutdown(int fd, int how);

    static native int geteuid();
  }
}
