package io.mkey4j.verbs.internal.qp;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Retainable;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.seam.Traffic;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.seam.WorkRequest.Operation;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Rights;
import io.mkey4j.verbs.internal.util.Teardown;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link Connection}.
 *
 * <p>A transfer is posted as pieces of the largest message, as far as the queue has room, and
 * polling posts the rest. The monitor guards everything, and is never held while waiting or while a
 * lease is released.
 */
public final class QueueConnection implements Connection {
  private static final long RING_BYTES = 32 << 10;
  private static final long RING_BYTES_PER_REQUEST = 256;
  private static final long SPIN_NANOS = 20_000;
  private static final long LONGEST_PAUSE_NANOS = 1_000_000;

  private record Done(long id, Optional<RdmaException> failure) implements Completion {}

  private static final class Transfer {
    final long id;
    final WorkRequest request;

    // It may keep the memory reachable. If it is retainable, the transfer has retained it.
    final @Nullable MemoryKey local;

    long posted;
    int pieces;

    Transfer(long id, WorkRequest request, @Nullable MemoryKey local) {
      this.id = id;
      this.request = request;
      this.local = local;
    }
  }

  private final WorkQueue queue;
  private final DeviceLoss loss;
  private final int depth;
  private final Deque<Transfer> active = new ArrayDeque<>();
  private final List<Completion> done = new ArrayList<>();
  private final Queue<Retainable> unneeded = new ConcurrentLinkedQueue<>();
  // That of a trial counts for nothing.
  private Traffic traffic = new Traffic();
  private int pieces;
  private @Nullable Endpoint peer;
  private @Nullable RdmaException broken;
  private boolean closed;

  private QueueConnection(WorkQueue queue, DeviceLoss loss, int depth) {
    this.queue = queue;
    this.loss = loss;
    this.depth = depth;
  }

  /** One of the application's, which the PD's statistics count. */
  public static Connection openCounted(Pd pd, int depth, PathOptions options) {
    QueueConnection connection = open(pd, depth, options);
    synchronized (connection) {
      connection.traffic = pd.traffic();
      connection.traffic.open.increment();
    }
    return connection;
  }

  static QueueConnection open(Pd pd, int depth, PathOptions options) {
    pd.loss().check();
    if (pd instanceof WorkQueue.Source source) {
      return over(source.openWorkQueue(depth), pd, depth);
    }
    return open((VerbsPd) pd, QueuePath.of((VerbsPd) pd, options), depth);
  }

  public static QueueConnection open(VerbsPd pd, QueuePath path, int depth) {
    // The rings count against the limit on locked memory.
    Reclaimers.Rounds rounds = new Reclaimers.Rounds(pd);
    while (true) {
      try {
        return over(new QueuePair(pd, path, depth), pd, depth);
      } catch (RdmaException e) {
        Memlock memlock = pd.memlock();
        boolean locked = e.errno() == LibcAbi.ENOMEM && memlock.applies();
        long wanted = RING_BYTES << (rounds.count() + 1);
        if ((e.errno() != LibcAbi.ENOMEM && e.errno() != LibcAbi.EAGAIN)
            || !rounds.makeRoom(locked ? Shortage.MEMLOCK : Shortage.KEYS, wanted)) {
          throw !locked
                  || memlock.limit() - memlock.pinned()
                      > RING_BYTES + depth * RING_BYTES_PER_REQUEST
              ? e
              : Errno.explained(
                  e,
                  Reason.MEMLOCK,
                  "there is no room for a connection's queues: this process's memlock limit is %s, and it has pinned %s bytes. %s"
                      .formatted(memlock, memlock.pinned(), e.getMessage()));
        }
      }
    }
  }

  private static QueueConnection over(WorkQueue queue, Pd pd, int depth) {
    try {
      return new QueueConnection(queue, pd.loss(), depth);
    } catch (Throwable e) {
      Teardown.undo(e, queue::close);
      throw e;
    }
  }

  @Override
  public synchronized byte[] address() {
    checkOpen();
    return queue.endpoint().encode();
  }

  @Override
  public synchronized void connect(byte[] peerAddress) {
    Endpoint remote = Endpoint.decode(peerAddress);
    checkOpen();
    if (peer != null) {
      throw new IllegalStateException("connect has already been called: open another connection");
    }
    peer = remote;
    try {
      queue.connect(remote);
    } catch (RdmaException e) {
      broken = Errno.explained(e, e.reason(), "cannot connect " + route() + ": " + e.getMessage());
      traffic.broke(e.reason());
      throw broken;
    }
  }

  @Override
  public boolean read(long id, RemoteKey source, MemoryKey target, long offset) {
    requireNonNull(source, "source");
    requireNonNull(target, "target");
    Rights.check("the peer's key", source.access(), Access.REMOTE_READ);
    Rights.check("the local key", target.access(), Access.LOCAL_WRITE);
    return post(id, Operation.READ, target, offset, source, 0, 0);
  }

  @Override
  public boolean write(long id, MemoryKey source, long offset, RemoteKey target) {
    requireNonNull(source, "source");
    requireNonNull(target, "target");
    Rights.check("the peer's key", target.access(), Access.REMOTE_WRITE);
    return post(id, Operation.WRITE, source, offset, target, 0, 0);
  }

  @Override
  public boolean fetchAdd(long id, RemoteKey word, long addend, MemoryKey result, long offset) {
    return post(id, Operation.FETCH_ADD, result, offset, atomicWord(word, result), addend, 0);
  }

  @Override
  public boolean compareSwap(
      long id, RemoteKey word, long expected, long replacement, MemoryKey result, long offset) {
    return post(
        id,
        Operation.COMPARE_SWAP,
        result,
        offset,
        atomicWord(word, result),
        expected,
        replacement);
  }

  @Override
  public synchronized boolean isBroken() {
    checkOpen();
    return broken != null || loss.probe() || queue.isBroken();
  }

  private static RemoteKey atomicWord(RemoteKey word, MemoryKey result) {
    requireNonNull(word, "word");
    requireNonNull(result, "result");
    Rights.check("the peer's key", word.access(), Access.REMOTE_ATOMIC);
    Rights.check("the local key", result.access(), Access.LOCAL_WRITE);
    if (word.length() < Long.BYTES || word.iova() % Long.BYTES != 0) {
      throw new IllegalArgumentException(
          "an atomic needs 8 bytes at a multiple of 8, but the peer's key has %s, at %s past one"
              .formatted(word.length(), word.iova() & (Long.BYTES - 1)));
    }
    return word.slice(0, Long.BYTES);
  }

  /** Posts whatever it is given, so that a self-test can see the card refuse it. */
  public boolean post(long id, WorkRequest request, @Nullable MemoryKey local) {
    try {
      return start(new Transfer(id, request, local));
    } finally {
      releaseUnneeded();
    }
  }

  private synchronized boolean start(Transfer transfer) {
    checkOpen();
    loss.check();
    if (peer == null) {
      throw new IllegalStateException("the connection is not connected yet");
    }
    if (broken != null) {
      throw Errno.explained(
          broken, broken.reason(), "the connection is broken: " + broken.getMessage());
    }
    if (pieces == depth || inFlight() >= depth) {
      return false;
    }
    if (transfer.local instanceof Retainable lease) {
      lease.beginRequest();
    }
    active.add(transfer);
    advance(transfer);
    return true;
  }

  @Override
  public List<Completion> poll() {
    try {
      return collect();
    } finally {
      releaseUnneeded();
    }
  }

  private synchronized List<Completion> collect() {
    checkOpen();
    if (!active.isEmpty()) {
      try {
        queue.poll(this::completed);
      } catch (RdmaException e) {
        fail(active.peek(), e.reason(), String.valueOf(e.getMessage()));
      }
      // Only the newest can be incomplete, since it fills the queue.
      advance(active.peekLast());
    }
    List<Completion> collected = List.copyOf(done);
    done.clear();
    return collected;
  }

  @Override
  public List<Completion> await(Duration timeout) {
    requireNonNull(timeout, "timeout");
    long start = System.nanoTime();
    while (true) {
      List<Completion> collected = poll();
      long waited = System.nanoTime() - start;
      if (!collected.isEmpty()
          || inFlight() == 0
          || Duration.ofNanos(waited).compareTo(timeout) >= 0
          || Thread.currentThread().isInterrupted()) {
        return collected;
      }
      if (waited > SPIN_NANOS) {
        LockSupport.parkNanos(Math.min(waited / 8, LONGEST_PAUSE_NANOS));
      }
    }
  }

  @Override
  public synchronized int inFlight() {
    return active.size() + done.size();
  }

  @Override
  public void close() {
    synchronized (this) {
      traffic.open.add(closed ? 0 : -1);
      closed = true;
      done.clear();
      stop();
    }
    releaseUnneeded();
  }

  @Override
  public synchronized String toString() {
    return "the connection " + route();
  }

  private boolean post(
      long id,
      Operation operation,
      MemoryKey local,
      long offset,
      RemoteKey remote,
      long operand,
      long replacement) {
    Ranges.checkPartOrNone(offset, remote.length(), local.length());
    if (local instanceof LocalKey key && !queue.isOn(key.pd())) {
      throw new IllegalArgumentException(
          "the local key, %s, is of a protection domain on %s that is not this connection's: take it from the KeyDomain on whose protectionDomain() the connection was opened"
              .formatted(local, key.pd().deviceName()));
    }
    return post(
        id,
        new WorkRequest(
            operation,
            local.iova() + offset,
            local.lkey(),
            remote.iova(),
            remote.rkey(),
            remote.length(),
            operand,
            replacement),
        local);
  }

  private void advance(@Nullable Transfer transfer) {
    try {
      while (transfer != null && transfer.posted < transfer.request.length() && pieces < depth) {
        long length = Math.min(queue.maxMessage(), transfer.request.length() - transfer.posted);
        queue.post(transfer.request.part(transfer.posted, length));
        transfer.posted += length;
        transfer.pieces++;
        pieces++;
      }
    } catch (RdmaException e) {
      fail(transfer, e.reason(), String.valueOf(e.getMessage()));
    }
    retire();
  }

  private void completed(int status) {
    if (broken != null) {
      return;
    }
    if (status == QueueAbi.WC_SUCCESS) {
      active.element().pieces--;
      pieces--;
      retire();
      return;
    }
    CompletionStatus known = CompletionStatus.of(status);
    fail(
        active.peek(),
        known.reason(),
        "%s (ibv_wc_status %s, vendor_err 0x%x)"
            .formatted(known.meaning(), status, queue.vendorError()));
  }

  private void retire() {
    for (Transfer first = active.peek();
        first != null && first.pieces == 0 && first.posted == first.request.length();
        first = active.peek()) {
      done.add(new Done(first.id, Optional.empty()));
      traffic.completed(first.request);
      ended(active.remove());
    }
  }

  // If the queue cannot be closed, the card may still use the bytes, and nobody else gets them.
  private void stop() {
    try {
      queue.close();
      active.forEach(this::ended);
    } finally {
      active.clear();
    }
  }

  private void ended(Transfer transfer) {
    if (transfer.local instanceof Retainable lease) {
      unneeded.add(lease);
    }
  }

  private void releaseUnneeded() {
    for (Retainable lease; (lease = unneeded.poll()) != null; ) {
      lease.endRequest();
    }
  }

  // The queue goes first, so that no request is reported while the card may still run it.
  private void fail(@Nullable Transfer culprit, Reason reason, String why) {
    RdmaException failure =
        new RdmaException(
            reason,
            "%s, %s, failed: %s"
                .formatted(
                    culprit == null
                        ? "polling"
                        : "request " + culprit.id + ", an " + culprit.request,
                    route(),
                    why));
    broken = failure;
    traffic.broke(reason);
    List<Transfer> dropped = List.copyOf(active);
    Teardown.undo(failure, this::stop);
    for (Transfer each : dropped) {
      done.add(
          new Done(
              each.id,
              Optional.of(
                  each.equals(culprit)
                      ? failure
                      : Errno.explained(
                          failure,
                          reason == Reason.DEVICE_LOST ? reason : Reason.CANCELLED,
                          "request "
                              + each.id
                              + " was dropped, because "
                              + failure.getMessage()))));
    }
  }

  private String route() {
    return "from GID " + queue.endpoint().gid() + (peer == null ? "" : " to GID " + peer.gid());
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the connection is closed");
    }
  }
}
