package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.QueuePair.Span;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A peer that moves bytes by real RDMA, through a bounce buffer of its own. */
public final class QueuePeer implements Peer {
  private static final int BOUNCE_SIZE = 64 << 10;

  private final Supplier<QueuePair> connect;
  private final Runnable disconnect;
  private final long address;
  private final ByteBuffer bounce;
  private final Mr mr;
  private @Nullable QueuePair connection;
  private boolean closed;

  /**
   * A peer over any kind of connection.
   *
   * @param connect makes a connected queue pair; it is called again after an error, which breaks
   *     one
   * @param disconnect releases the far end of the last connection
   */
  public QueuePeer(Pd pd, Supplier<QueuePair> connect, Runnable disconnect) {
    this.connect = connect;
    this.disconnect = disconnect;
    address = Libc.mapAnonymous(BOUNCE_SIZE);
    bounce = Libc.view(address, BOUNCE_SIZE).order(ByteOrder.nativeOrder());
    try {
      mr = pd.register(address, BOUNCE_SIZE, address, VerbsAbi.ACCESS_LOCAL_WRITE);
    } catch (Throwable e) {
      Libc.munmap(address, BOUNCE_SIZE);
      throw e;
    }
  }

  /** A peer that moves bytes through a PD's keys; empty if the device has no queue pairs. */
  public static Optional<Peer> open(Pd pd) {
    return pd instanceof Peer.Source source
        ? Optional.of(source.openPeer())
        : loopback(pd, Port.active(pd), QueuePair.DEFAULT_TIMEOUT);
  }

  /**
   * A peer in this process, on the first of {@code ports} that works; empty with no queue pairs. It
   * waits up to {@code timeout} for each completion.
   */
  public static Optional<Peer> loopback(Pd pd, List<Port> ports, Duration timeout) {
    RdmaException failure =
        new RdmaException(
            RdmaException.Reason.UNAVAILABLE,
            "no active port of "
                + pd.deviceName()
                + " reaches itself ("
                + ports.size()
                + " GIDs tried): check the link with ibv_devinfo, and for RoCE give its interface"
                + " an IP address");
    for (Port port : ports) {
      try {
        return Optional.of(loopback(pd, port, timeout));
      } catch (RdmaException e) {
        if (e.errno() == LibcAbi.EOPNOTSUPP) {
          return Optional.empty();
        }
        if (e.errno() == LibcAbi.ENOMEM || e.errno() == LibcAbi.EPERM) {
          throw e;
        }
        failure.addSuppressed(e);
      }
    }
    throw failure;
  }

  private static Peer loopback(Pd pd, Port port, Duration timeout) {
    Deque<QueuePair> ends = new ArrayDeque<>();
    Runnable disconnect =
        () -> {
          while (!ends.isEmpty()) {
            ends.pop().close();
          }
        };
    QueuePeer peer =
        new QueuePeer(
            pd,
            () -> {
              ends.push(new QueuePair(pd, port, timeout));
              ends.push(new QueuePair(pd, port, timeout));
              ends.getFirst().connect(port, ends.getLast().number());
              ends.getLast().connect(port, ends.getFirst().number());
              return ends.getFirst();
            },
            disconnect);
    try {
      peer.checkPath(pd);
      return peer;
    } catch (Throwable e) {
      Teardown.undo(e, peer::close);
      throw e;
    }
  }

  private void checkPath(Pd pd) {
    Mr target = pd.register(address, 1, address, VerbsAbi.ACCESS_REMOTE_READ);
    try {
      read(target.rkey(), address, 1);
    } finally {
      target.release();
    }
  }

  @Override
  public byte[] read(int rkey, long iova, int length) {
    byte[] bytes = new byte[length];
    for (int done = 0; done < length; done += BOUNCE_SIZE) {
      long from = iova + done;
      Span piece = span(length - done);
      use(pair -> pair.read(piece, from, rkey));
      bounce.get(0, bytes, done, piece.length());
    }
    return bytes;
  }

  @Override
  public void write(int rkey, long iova, byte[] bytes) {
    for (int done = 0; done < bytes.length; done += BOUNCE_SIZE) {
      long to = iova + done;
      Span piece = span(bytes.length - done);
      bounce.put(0, bytes, done, piece.length());
      use(pair -> pair.write(piece, to, rkey));
    }
  }

  @Override
  public long fetchAdd(int rkey, long iova, long addend) {
    use(pair -> pair.fetchAdd(span(Long.BYTES), iova, rkey, addend));
    return bounce.getLong(0);
  }

  @Override
  public long compareSwap(int rkey, long iova, long expected, long replacement) {
    use(pair -> pair.compareSwap(span(Long.BYTES), iova, rkey, expected, replacement));
    return bounce.getLong(0);
  }

  /** Runs requests of the caller's own on the connection, such as one through its local key. */
  public void use(Consumer<QueuePair> request) {
    checkOpen();
    try {
      if (connection == null) {
        connection = connect.get();
      }
      request.accept(connection);
    } catch (Throwable e) {
      Teardown.undo(e, this::dropConnection);
      throw e;
    }
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      Teardown.all(this::dropConnection, mr::release, () -> Libc.munmap(address, BOUNCE_SIZE));
    }
  }

  private Span span(int wanted) {
    checkOpen();
    return new Span(address, Math.min(wanted, BOUNCE_SIZE), mr.lkey());
  }

  private void dropConnection() {
    QueuePair broken = connection;
    connection = null;
    Teardown.all(disconnect, broken == null ? () -> {} : broken::close);
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the peer is closed");
    }
  }
}
