package io.mkey4j.verbs.internal.qp;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.QueueShape;
import io.mkey4j.verbs.internal.seam.Retainable;
import io.mkey4j.verbs.internal.seam.Traffic;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.seam.WorkRequest.Operation;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Rights;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link Connection}.
 *
 * <p>A transfer is posted as pieces of the largest message, as far as the queue has room, and
 * polling posts the rest. The monitor guards everything, and is never held while waiting or while a
 * lease is released.
 */
public final class QueueConnection implements Connection {

  private static final long SPIN_NANOS = 20_000;
  private static final long LONGEST_PAUSE_NANOS = 1_000_000;

  private record Done(long id, boolean isReceive, long length, Optional<RdmaException> failure)
      implements Completion {}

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

    boolean isReceive() {
      return request.operation() == Operation.RECEIVE;
    }
  }

  private final WorkQueue queue;
  private final DeviceLoss loss;
  private final Traffic traffic;
  private final QueueShape shape;
  private final @Nullable QueueChannel channel;
  private final Deque<Transfer> active = new ArrayDeque<>();
  private final Deque<Transfer> receives = new ArrayDeque<>();
  private final WorkQueue.Listener listener =
      new WorkQueue.Listener() {
        @Override
        public void completed(int status) {
          QueueConnection.this.completed(status);
        }

        @Override
        public void received(int status, int length) {
          QueueConnection.this.received(status, length);
        }
      };

  private List<Completion> done = new ArrayList<>();
  private int doneReceives;

  /** The leases of requests that have ended, for whoever leaves the monitor next. */
  private volatile @Nullable List<Retainable> unneeded;

  private int pieces;
  private int batches;
  private volatile boolean armed;
  private @Nullable Endpoint peer;
  private @Nullable RdmaException broken;
  private boolean closed;

  QueueConnection(
      DeviceLoss loss,
      Traffic traffic,
      QueueShape shape,
      @Nullable QueueChannel channel,
      Function<WorkQueue.@Nullable Notice, WorkQueue> opener) {
    this.loss = loss;
    this.traffic = traffic;
    this.shape = shape;
    this.channel = channel;
    WorkQueue.Notice notice =
        channel == null
            ? null
            : new WorkQueue.Notice(
                channel.events,
                () -> {
                  armed = false;
                  channel.signal(this);
                });
    if (channel != null) {
      channel.retain();
    }
    try {
      queue = opener.apply(notice);
    } catch (Throwable e) {
      if (channel != null) {
        channel.release();
      }
      throw e;
    }
    traffic.open.increment();
    if (channel != null) {
      try {
        channel.add(this);
        arm();
      } catch (Throwable e) {
        Teardown.undo(e, this::close);
        throw e;
      }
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
      RdmaException failure =
          Errno.explained(e, e.reason(), "cannot connect " + route() + ": " + e.getMessage());
      broken = failure;
      traffic.broke(e.reason());
      // No message can come for them.
      if (!receives.isEmpty()) {
        drop(null, failure);
        signalIfDone();
      }
      throw failure;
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
  public boolean send(long id, MemoryKey source, long offset, int length) {
    WorkRequest request = message(Operation.SEND, requireNonNull(source, "source"), offset, length);
    boolean small = length <= VerbsRequests.MAX_INLINE && source.length() <= Integer.MAX_VALUE;
    return post(
        new Transfer(id, request, source),
        small && source instanceof LocalKey key ? key.readableBytes() : null,
        (int) offset);
  }

  @Override
  public boolean receive(long id, MemoryKey target, long offset, int length) {
    Rights.check("the local key", requireNonNull(target, "target").access(), Access.LOCAL_WRITE);
    return post(id, message(Operation.RECEIVE, target, offset, length), target);
  }

  @Override
  public void batch(Runnable requests) {
    requireNonNull(requests, "requests");
    synchronized (this) {
      checkOpen();
      batches++;
    }
    try {
      requests.run();
    } finally {
      synchronized (this) {
        batches--;
        flush();
        signalIfDone();
      }
      releaseUnneeded();
    }
  }

  @Override
  public int port() {
    return queue.port();
  }

  @Override
  public int gidIndex() {
    return queue.gidIndex();
  }

  @Override
  public String gid() {
    return queue.endpoint().gid();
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
    return post(new Transfer(id, request, local), null, 0);
  }

  private boolean post(Transfer transfer, @Nullable ByteBuffer bytes, int at) {
    try {
      return start(transfer, bytes, at);
    } finally {
      releaseUnneeded();
    }
  }

  private synchronized boolean start(Transfer transfer, @Nullable ByteBuffer bytes, int at) {
    checkOpen();
    loss.check();
    boolean isReceive = transfer.isReceive();
    if (peer == null && !isReceive) {
      throw new IllegalStateException("the connection is not connected yet");
    }
    if (broken != null) {
      throw Errno.explained(
          broken, broken.reason(), "the connection is broken: " + broken.getMessage());
    }
    if (isReceive
        ? receives.size() + doneReceives >= shape.receives()
        : (pieces == shape.depth()
            || active.size() + done.size() - doneReceives >= shape.depth())) {
      return false;
    }
    if (transfer.local instanceof Retainable lease) {
      lease.beginRequest();
    }
    (isReceive ? receives : active).add(transfer);
    if (transfer.request.operation().isMessage()) {
      postPiece(transfer, transfer.request, bytes, at);
    } else {
      advance(transfer);
    }
    if (batches == 0) {
      flush();
    }
    signalIfDone();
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
    drain();
    if (channel != null && !armed && broken == null) {
      // A completion that came before this causes no event.
      arm();
      drain();
    }
    if (done.isEmpty()) {
      return List.of();
    }
    List<Completion> collected = Collections.unmodifiableList(done);
    done = new ArrayList<>(collected.size());
    doneReceives = 0;
    return collected;
  }

  private void drain() {
    if (active.isEmpty() && receives.isEmpty()) {
      return;
    }
    flush();
    try {
      if (broken == null) {
        queue.poll(listener);
      }
    } catch (RdmaException e) {
      fail(active.peek(), e);
    }
    // Only the newest can be incomplete, since it fills the queue.
    advance(active.peekLast());
    flush();
  }

  private void arm() {
    armed = true;
    try {
      queue.arm();
    } catch (RdmaException e) {
      fail(null, e);
    }
  }

  private void flush() {
    try {
      if (broken == null && !closed) {
        queue.flush();
      }
    } catch (RdmaException e) {
      fail(active.peekLast(), e);
    }
  }

  // What has ended without the card causes no event.
  private void signalIfDone() {
    if (channel != null && !done.isEmpty()) {
      channel.signal(this);
    }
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
    return active.size() + receives.size() + done.size();
  }

  @Override
  public void close() {
    try {
      closeQueue();
    } finally {
      releaseUnneeded();
    }
  }

  private synchronized void closeQueue() {
    if (closed) {
      return;
    }
    closed = true;
    traffic.open.decrement();
    done.clear();
    try {
      stop();
    } finally {
      if (channel != null) {
        channel.remove(this);
      }
    }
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
    checkLocal(local, offset, remote.length());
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

  private WorkRequest message(Operation operation, MemoryKey local, long offset, int length) {
    if (shape.receives() == 0) {
      throw new IllegalStateException(
          "the connection has no messages: open it with Connection.builder(pd).messages(receives)");
    }
    checkLocal(local, offset, length);
    if (length > queue.maxMessage()) {
      throw new IllegalArgumentException(
          "a message has at most %s bytes on this port, not %s"
              .formatted(queue.maxMessage(), length));
    }
    return new WorkRequest(operation, local.iova() + offset, local.lkey(), 0, 0, length);
  }

  private void checkLocal(MemoryKey local, long offset, long length) {
    Ranges.checkPartOrNone(offset, length, local.length());
    if (local instanceof LocalKey key && !queue.isOn(key.pd())) {
      throw new IllegalArgumentException(
          "the local key, %s, is of a protection domain on %s that is not this connection's: take it from the KeyDomain on whose protectionDomain() the connection was opened"
              .formatted(local, key.pd().deviceName()));
    }
  }

  private void advance(@Nullable Transfer transfer) {
    while (transfer != null
        && broken == null
        && transfer.posted < transfer.request.length()
        && pieces < shape.depth()) {
      long length = Math.min(queue.maxMessage(), transfer.request.length() - transfer.posted);
      postPiece(transfer, transfer.request.part(transfer.posted, length), null, 0);
    }
    retire();
  }

  private void postPiece(Transfer transfer, WorkRequest piece, @Nullable ByteBuffer bytes, int at) {
    try {
      queue.post(piece, bytes, at);
      transfer.posted += piece.length();
      transfer.pieces++;
      pieces += transfer.isReceive() ? 0 : 1;
    } catch (RdmaException e) {
      fail(transfer, e);
    }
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
    fail(active.peek(), CompletionStatus.of(status), status);
  }

  private void received(int status, int length) {
    if (broken == null && status == QueueAbi.WC_SUCCESS) {
      doneReceives++;
      succeeded(receives.remove(), length);
    } else if (broken == null) {
      fail(receives.peek(), CompletionStatus.ofReceive(status), status);
    }
  }

  private void succeeded(Transfer transfer, long length) {
    done.add(new Done(transfer.id, transfer.isReceive(), length, Optional.empty()));
    traffic.completed(transfer.request.operation(), length);
    ended(transfer);
  }

  private void fail(@Nullable Transfer culprit, RdmaException cause) {
    fail(culprit, cause.reason(), String.valueOf(cause.getMessage()));
  }

  private void fail(@Nullable Transfer culprit, CompletionStatus known, int status) {
    fail(
        culprit,
        known.reason(),
        "%s (ibv_wc_status %s, vendor_err 0x%x)"
            .formatted(known.meaning(), status, queue.vendorError()));
  }

  private void retire() {
    for (Transfer first = active.peek();
        first != null && first.pieces == 0 && first.posted == first.request.length();
        first = active.peek()) {
      succeeded(active.remove(), first.request.length());
    }
  }

  // If the queue cannot be closed, the card may still use the bytes, and nobody else gets them.
  private void stop() {
    try {
      queue.close();
      active.forEach(this::ended);
      receives.forEach(this::ended);
    } finally {
      active.clear();
      receives.clear();
    }
  }

  private void ended(Transfer transfer) {
    if (transfer.local instanceof Retainable lease) {
      List<Retainable> leases = unneeded != null ? unneeded : new ArrayList<>();
      leases.add(lease);
      unneeded = leases;
    }
  }

  private void releaseUnneeded() {
    if (unneeded != null) {
      List<Retainable> leases;
      synchronized (this) {
        leases = unneeded;
        unneeded = null;
      }
      if (leases != null) {
        leases.forEach(Retainable::endRequest);
      }
    }
  }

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
    drop(culprit, failure);
  }

  // The queue goes first, so that no request is reported while the card may still run it.
  private void drop(@Nullable Transfer culprit, RdmaException failure) {
    Reason reason = failure.reason();
    List<Transfer> dropped = Stream.concat(active.stream(), receives.stream()).toList();
    Teardown.undo(failure, this::stop);
    for (Transfer each : dropped) {
      done.add(
          new Done(
              each.id,
              each.isReceive(),
              0,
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
