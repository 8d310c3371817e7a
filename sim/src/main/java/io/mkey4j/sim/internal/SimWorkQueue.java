package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.fabric.FabricLink;
import io.mkey4j.sim.internal.fabric.FabricRequest;
import io.mkey4j.sim.internal.fabric.FabricRequest.Answer;
import io.mkey4j.sim.internal.fabric.FabricServer;
import io.mkey4j.sim.internal.fabric.SimStatus;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.QueueShape;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * A queue pair. Its requests run when it is polled, so that whoever does not wait for them is
 * wrong. With a completion channel, or a peer in another process, they run on a thread instead, as
 * on a card.
 *
 * <p>The monitor guards its lists and its own memory, and is not held while the peer answers.
 */
public final class SimWorkQueue implements WorkQueue {
  private static final long PAUSE_NANOS = 1_000_000;
  private static final int MTU_4096 = 5;
  private static final int MAX_READS = 16;

  // A queue's GID never repeats. Its first half names the process, and its second the queue.
  private static final long HOST = UUID.randomUUID().getLeastSignificantBits();
  private static final AtomicLong NEXT_QUEUE = new AtomicLong();
  private static final Map<Endpoint, SimWorkQueue> QUEUES = new ConcurrentHashMap<>();
  private static final FabricServer SERVER = new FabricServer(HOST, SimWorkQueue::deliver);

  private static final Executor CARD =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          100,
          TimeUnit.MILLISECONDS,
          new SynchronousQueue<>(),
          work -> {
            Thread thread = new Thread(null, work, "mkey4j-sim-card", 0, false);
            thread.setDaemon(true);
            return thread;
          });

  private record Ended(boolean isReceive, int status, int length) {}

  /** A request, and how to stop counting it against its local key. */
  private record Posted(WorkRequest request, Runnable uncount) {
    void end() {
      uncount.run();
    }
  }

  private final SimPd pd;
  private final QueueShape shape;
  private final @Nullable Notice notice;
  private final Endpoint endpoint;
  private final SimRequester requester;
  private final SimResponder responder;
  private final List<Posted> unflushed = new ArrayList<>();
  private final Deque<Posted> posted = new ArrayDeque<>();
  private final Deque<Posted> receives = new ArrayDeque<>();
  private final Queue<Ended> ended = new ConcurrentLinkedQueue<>();
  private volatile @Nullable Endpoint peer;
  private volatile boolean broken;
  private boolean armed;
  private boolean running;
  private boolean closed;

  // Null unless the peer is in another process.
  private volatile @Nullable FabricLink link;

  SimWorkQueue(SimPd pd, QueueShape shape, @Nullable Notice notice) {
    this.pd = pd;
    this.shape = shape;
    this.notice = notice;
    this.endpoint = new Endpoint(1, 0, 1, MTU_4096, MAX_READS, HOST, NEXT_QUEUE.incrementAndGet());
    this.requester = new SimRequester(this, pd);
    this.responder = new SimResponder(this, pd);
    synchronized (pd.hca.keys()) {
      pd.liveKeys++;
    }
    QUEUES.put(endpoint, this);
  }

  /** Cuts every connection that the device has now. */
  public static void cutAll(SimHca hca) {
    QUEUES.values().stream()
        .filter(queue -> queue.pd.hca.equals(hca))
        .forEach(queue -> queue.peer = null);
  }

  /** Ends the wait for each of the device's connections, as Linux does when it removes one. */
  public static void wakeAll(SimHca hca) {
    QUEUES.values().stream()
        .filter(queue -> queue.pd.hca.equals(hca))
        .forEach(SimWorkQueue::notifyIfArmed);
  }

  @Override
  public int port() {
    return 1;
  }

  @Override
  public int gidIndex() {
    return 0;
  }

  @Override
  public boolean isOn(Pd other) {
    return pd.equals(other);
  }

  @Override
  public Endpoint endpoint() {
    return endpoint;
  }

  @Override
  public long maxMessage() {
    return pd.hca.specification().maxMessageSize();
  }

  @Override
  public void connect(Endpoint remote) {
    if (remote.gidHigh() != HOST) {
      SERVER.retain();
      link = new FabricLink();
    }
    peer = remote;
  }

  @Override
  public synchronized void post(WorkRequest request, @Nullable ByteBuffer bytes, int at) {
    if (request.length() > maxMessage()) {
      throw Errno.failure("ibv_post_send", LibcAbi.EINVAL);
    }
    // Not against the remote key: its owner may cut a peer off at any time.
    unflushed.add(new Posted(request, pd.hca.keys().beginRequest(request.lkey())));
  }

  @Override
  public synchronized void flush() {
    unflushed.forEach(
        each ->
            (each.request.operation() == WorkRequest.Operation.RECEIVE ? receives : posted)
                .add(each));
    unflushed.clear();
    if (posted.size() > shape.depth() || receives.size() > shape.receives()) {
      throw Errno.failure("ibv_post_send", LibcAbi.ENOMEM);
    }
    if (broken) {
      breakDown();
    }
    if (hasThread() && !running && !posted.isEmpty()) {
      CARD.execute(this::runAll);
      running = true;
    }
  }

  @Override
  public void poll(Listener listener) {
    pd.checkDevice();
    while (!hasThread() && runOldest()) {
      // Each ends one request.
    }
    for (Ended next; (next = ended.poll()) != null; ) {
      if (next.isReceive) {
        listener.received(next.status, next.length);
      } else {
        listener.completed(next.status);
      }
    }
  }

  @Override
  public synchronized void arm() {
    armed = true;
  }

  @Override
  public boolean isBroken() {
    return broken;
  }

  @Override
  public int vendorError() {
    return 0;
  }

  @Override
  public void close() {
    synchronized (this) {
      closed = true;
      for (Collection<Posted> requests : List.of(unflushed, posted, receives)) {
        requests.forEach(Posted::end);
        requests.clear();
      }
      ended.clear();
    }
    FabricLink open = link;
    link = null;
    if (open != null) {
      open.close();
      SERVER.release();
    }
    if (QUEUES.remove(endpoint) != null) {
      synchronized (pd.hca.keys()) {
        pd.liveKeys--;
      }
    }
  }

  /** Runs in the responder's process. */
  static Answer deliver(FabricRequest request) {
    SimWorkQueue far = QUEUES.get(request.to());
    if (far == null || far.broken || far.pd.isLost() || !request.from().equals(far.peer)) {
      return Answer.of(SimStatus.RETRIES_EXCEEDED);
    }
    return far.responder.answer(request);
  }

  static @Nullable SimPd pdOf(Endpoint end) {
    SimWorkQueue queue = QUEUES.get(end);
    return queue == null ? null : queue.pd;
  }

  synchronized void checkOpen() {
    if (closed) {
      throw Errno.failure("a request of a closed queue pair", LibcAbi.EINVAL);
    }
  }

  synchronized @Nullable WorkRequest oldestReceive() {
    return receives.isEmpty() ? null : receives.element().request;
  }

  synchronized void endReceive(int status, int length) {
    end(receives, new Ended(true, status, length));
  }

  /** Enters the error state, which flushes the receives. */
  synchronized void breakDown() {
    broken = true;
    while (!receives.isEmpty()) {
      receives.remove().end();
      ended.add(new Ended(true, SimStatus.FLUSHED, 0));
      notifyIfArmed();
    }
  }

  private boolean hasThread() {
    return notice != null || link != null;
  }

  private void runAll() {
    while (true) {
      synchronized (this) {
        running = !posted.isEmpty();
        if (!running) {
          return;
        }
      }
      if (!runOldest()) {
        LockSupport.parkNanos(PAUSE_NANOS);
      }
    }
  }

  /** Says whether a request has ended. */
  private boolean runOldest() {
    Posted oldest;
    synchronized (this) {
      oldest = posted.peek();
    }
    if (oldest == null || pd.hca.completionsHeld) {
      return false;
    }
    Endpoint remote = peer;
    int status =
        broken
            ? SimStatus.FLUSHED
            : remote == null
                ? SimStatus.RETRIES_EXCEEDED
                : requester.run(oldest.request, remote, link);
    synchronized (this) {
      if (status != SimRequester.PAUSED && !closed) {
        end(posted, new Ended(false, status, 0));
      }
    }
    return status != SimRequester.PAUSED;
  }

  private void end(Deque<Posted> requests, Ended outcome) {
    requests.remove().end();
    ended.add(outcome);
    if (outcome.status != 0) {
      breakDown();
    }
    notifyIfArmed();
  }

  private synchronized void notifyIfArmed() {
    if (armed && notice != null) {
      armed = false;
      notice.action().run();
    }
  }
}
