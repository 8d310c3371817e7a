package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.seam.WorkRequest.Operation;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A peer that moves bytes by real RDMA, through a bounce buffer of its own. */
public final class QueuePeer implements Peer {
  private static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(10);
  private static final int BOUNCE_SIZE = 64 << 10;

  // No network lies between its ends, so a GID that does not reach itself is soon given up.
  private static final PathOptions LOOPBACK =
      new PathOptions(
          PathOptions.AUTO,
          PathOptions.AUTO,
          null,
          PathOptions.AUTO,
          PathOptions.AUTO,
          PathOptions.AUTO,
          250,
          PathOptions.AUTO);

  private final Supplier<QueueConnection> connect;
  private final Runnable disconnect;
  private final Duration timeout;
  private final long address;
  private final ByteBuffer bounce;
  private final Mr mr;
  private @Nullable QueueConnection connection;
  private boolean closed;

  /**
   * A peer over any kind of connection.
   *
   * @param connect makes a connection; it is called again after an error, which breaks one
   * @param disconnect releases the far end of the last connection
   */
  public QueuePeer(
      Pd pd, Supplier<QueueConnection> connect, Runnable disconnect, Duration timeout) {
    this.timeout = timeout;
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
        : loopback((VerbsPd) pd, Port.usable((VerbsPd) pd, pd.path()), DEFAULT_TIMEOUT);
  }

  /** The same on {@link Port#forLoopback}'s few GIDs, so that a silent card costs little time. */
  public static Optional<Peer> forTrial(Pd pd) {
    return pd instanceof VerbsPd verbs
        ? loopback(verbs, Port.forLoopback(verbs), DEFAULT_TIMEOUT)
        : open(pd);
  }

  /**
   * A peer in this process, on the first of {@code ports} that works; empty with no queue pairs. It
   * waits up to {@code timeout} for each completion.
   */
  public static Optional<Peer> loopback(VerbsPd pd, List<Port> ports, Duration timeout) {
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
        if (e.errno() == LibcAbi.ENOMEM
            || e.errno() == LibcAbi.EPERM
            || e.reason() == RdmaException.Reason.DEVICE_LOST
            || Thread.currentThread().isInterrupted()) {
          throw e;
        }
        failure.addSuppressed(e);
      }
    }
    throw failure;
  }

  private static Peer loopback(VerbsPd pd, Port port, Duration timeout) {
    QueuePath path = QueuePath.on(pd, port, LOOPBACK);
    Deque<QueueConnection> ends = new ArrayDeque<>();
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
              ends.push(Connections.open(pd, path));
              ends.push(Connections.open(pd, path));
              ends.getFirst().connect(ends.getLast().address());
              ends.getLast().connect(ends.getFirst().address());
              return ends.getFirst();
            },
            disconnect,
            timeout);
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
      int piece = Math.min(length - done, BOUNCE_SIZE);
      run(new WorkRequest(Operation.READ, address, mr.lkey(), iova + done, rkey, piece));
      bounce.get(0, bytes, done, piece);
    }
    return bytes;
  }

  @Override
  public void write(int rkey, long iova, byte[] bytes) {
    for (int done = 0; done < bytes.length; done += BOUNCE_SIZE) {
      int piece = Math.min(bytes.length - done, BOUNCE_SIZE);
      checkOpen();
      bounce.put(0, bytes, done, piece);
      run(new WorkRequest(Operation.WRITE, address, mr.lkey(), iova + done, rkey, piece));
    }
  }

  @Override
  public long fetchAdd(int rkey, long iova, long addend) {
    run(
        new WorkRequest(
            Operation.FETCH_ADD, address, mr.lkey(), iova, rkey, Long.BYTES, addend, 0));
    return bounce.getLong(0);
  }

  @Override
  public long compareSwap(int rkey, long iova, long expected, long replacement) {
    run(
        new WorkRequest(
            Operation.COMPARE_SWAP,
            address,
            mr.lkey(),
            iova,
            rkey,
            Long.BYTES,
            expected,
            replacement));
    return bounce.getLong(0);
  }

  /** Runs a request to its end. It may be the caller's own, such as one through its local key. */
  public void run(WorkRequest request) {
    checkOpen();
    try {
      if (connection == null) {
        connection = connect.get();
      }
      connection.post(0, request, null);
      List<Completion> completions = connection.await(timeout);
      if (completions.isEmpty()) {
        throw new RdmaException(
            RdmaException.Reason.TIMEOUT,
            "an %s did not complete in %s s on %s"
                .formatted(request, timeout.toSeconds(), connection));
      }
      completions.get(0).check();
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

  private void dropConnection() {
    QueueConnection broken = connection;
    connection = null;
    Teardown.all(disconnect, broken == null ? () -> {} : broken::close);
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the peer is closed");
    }
  }
}
