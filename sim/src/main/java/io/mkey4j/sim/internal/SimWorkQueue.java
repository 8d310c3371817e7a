package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.fabric.FabricLink;
import io.mkey4j.sim.internal.fabric.FabricRequest;
import io.mkey4j.sim.internal.fabric.FabricRequest.Answer;
import io.mkey4j.sim.internal.fabric.FabricServer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A queue pair. Its requests run when it is polled, so that whoever does not wait for them is
 * wrong.
 */
public final class SimWorkQueue implements WorkQueue {
  private static final int LOCAL_PROTECTION = 4;
  private static final int FLUSHED = 5;
  private static final int REMOTE_ACCESS = 10;
  private static final int RETRIES_EXCEEDED = 12;
  private static final int PAUSED = -1;
  private static final int STEP = 1 << 20;
  private static final int MTU_4096 = 5;
  private static final int MAX_READS = 16;

  // A queue's GID never repeats. Its first half names the process, and its second the queue.
  private static final long HOST = UUID.randomUUID().getLeastSignificantBits();
  private static final AtomicLong NEXT_QUEUE = new AtomicLong();
  private static final Map<Endpoint, SimWorkQueue> QUEUES = new ConcurrentHashMap<>();
  private static final FabricServer SERVER = new FabricServer(HOST, SimWorkQueue::deliver);

  /** A request, and how to stop counting it against its local key. */
  private record Posted(WorkRequest request, Runnable uncount) {
    void end() {
      uncount.run();
    }
  }

  private final SimPd pd;
  private final int depth;
  private final Endpoint endpoint;
  private final Deque<Posted> posted = new ArrayDeque<>();
  private volatile @Nullable Endpoint peer;
  private volatile boolean broken;
  // Of the oldest request, if it is half done: its bytes so far, and the rest if that needs no key.
  private long moved;
  private @Nullable Supplier<byte[]> uncheckedRest;

  // Null unless the peer is in another process.
  private @Nullable FabricLink link;

  SimWorkQueue(SimPd pd, int depth) {
    this.pd = pd;
    this.depth = depth;
    this.endpoint = new Endpoint(1, 0, 1, MTU_4096, MAX_READS, HOST, NEXT_QUEUE.incrementAndGet());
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
  public void post(WorkRequest request) {
    if (posted.size() == depth || request.length() > maxMessage()) {
      throw Errno.failure(
          "ibv_post_send", posted.size() == depth ? LibcAbi.ENOMEM : LibcAbi.EINVAL);
    }
    // Not against the remote key: its owner may cut a peer off at any time.
    posted.add(new Posted(request, pd.hca.keys().beginRequest(request.lkey())));
  }

  @Override
  public void poll(IntConsumer statuses) {
    pd.checkDevice();
    while (!pd.hca.completionsHeld && !posted.isEmpty()) {
      int status = broken ? FLUSHED : run(posted.element().request);
      if (status == PAUSED) {
        return;
      }
      moved = 0;
      uncheckedRest = null;
      posted.remove().end();
      // The peer's requests may break it meanwhile.
      if (status != 0) {
        broken = true;
      }
      statuses.accept(status);
    }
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
    posted.forEach(Posted::end);
    posted.clear();
    if (link != null) {
      link.close();
      link = null;
      SERVER.release();
    }
    if (QUEUES.remove(endpoint) != null) {
      synchronized (pd.hca.keys()) {
        pd.liveKeys--;
      }
    }
  }

  private int run(WorkRequest request) {
    Endpoint remote = peer;
    if (remote == null) {
      return RETRIES_EXCEEDED;
    }
    SimPeer here = new SimPeer(pd.hca.keys(), pd);
    boolean write = request.operation() == WorkRequest.Operation.WRITE;
    int step = link == null ? STEP : FabricRequest.MAX_PAYLOAD;
    long pause = request.operation() == WorkRequest.Operation.READ || write ? pd.hca.pauseAfter : 0;
    if (moved > 0 && pause > 0) {
      return PAUSED;
    }
    long end = pause > 0 ? Math.min(pause, request.length()) : request.length();
    try {
      if (uncheckedRest != null) {
        here.write(
            Right.LOCAL_WRITE, request.lkey(), request.address() + moved, uncheckedRest.get());
        pd.hca.bytesMoved.addAndGet(end - moved);
        return 0;
      }
      // Each part meets the key again (Linux, sw/rxe/rxe_resp.c, check_rkey and rxe_recheck_mr).
      for (long done = moved; done < end; done += step) {
        WorkRequest part = request.part(done, Math.min(step, end - done));
        byte[] written =
            write
                ? here.read(Right.LOCAL_READ, part.lkey(), part.address(), (int) part.length())
                : new byte[0];
        FabricRequest sent = new FabricRequest(endpoint, remote, part, ByteBuffer.wrap(written));
        Answer answer =
            link == null ? deliver(sent) : link.send(sent).orElse(Answer.of(RETRIES_EXCEEDED));
        if (answer.status() != 0) {
          return answer.status();
        }
        if (!write) {
          here.write(
              Right.LOCAL_WRITE,
              part.lkey(),
              part.address(),
              FabricRequest.bytesOf(answer.bytes()));
        }
        pd.hca.bytesMoved.addAndGet(part.length());
      }
    } catch (RdmaException refused) {
      return LOCAL_PROTECTION;
    }
    if (end == request.length()) {
      return 0;
    }
    moved = end;
    uncheckedRest =
        write ? null : checkOnce(QUEUES.get(remote), request.part(end, request.length() - end));
    return PAUSED;
  }

  // siw answers a whole read after one check (Linux, sw/siw/siw_qp_tx.c, siw_check_sgl_tx).
  private static @Nullable Supplier<byte[]> checkOnce(
      @Nullable SimWorkQueue far, WorkRequest rest) {
    if (far == null || far.pd.hca.specification().rechecksReads()) {
      return null;
    }
    try {
      return new SimPeer(far.pd.hca.keys(), far.pd)
          .readLater(rest.rkey(), rest.iova(), Math.toIntExact(rest.length()));
    } catch (RdmaException refusedAgainLater) {
      return null;
    }
  }

  /** Runs in the responder's process, whose own keys decide. */
  private static Answer deliver(FabricRequest request) {
    SimWorkQueue far = QUEUES.get(request.to());
    if (far == null || far.broken || far.pd.isLost() || !request.from().equals(far.peer)) {
      return Answer.of(RETRIES_EXCEEDED);
    }
    SimPeer there = new SimPeer(far.pd.hca.keys(), far.pd);
    WorkRequest work = request.work();
    try {
      if (work.operation() != WorkRequest.Operation.WRITE) {
        return new Answer(0, ByteBuffer.wrap(fetch(there, work)));
      }
      there.write(work.rkey(), work.iova(), FabricRequest.bytesOf(request.written()));
      return Answer.of(0);
    } catch (RdmaException refused) {
      // A responder that refuses a request goes into the error state too.
      far.broken = true;
      return Answer.of(REMOTE_ACCESS);
    }
  }

  private static byte[] fetch(SimPeer there, WorkRequest request) {
    if (request.operation() == WorkRequest.Operation.READ) {
      return there.read(request.rkey(), request.iova(), (int) request.length());
    }
    long old =
        request.operation() == WorkRequest.Operation.FETCH_ADD
            ? there.fetchAdd(request.rkey(), request.iova(), request.operand())
            : there.compareSwap(
                request.rkey(), request.iova(), request.operand(), request.replacement());
    return ByteBuffer.allocate(Long.BYTES).order(ByteOrder.nativeOrder()).putLong(old).array();
  }
}
