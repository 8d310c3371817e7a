package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Right;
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
import java.util.function.IntConsumer;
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
  private static final int STEP = 1 << 20;
  private static final int MTU_4096 = 5;
  private static final int MAX_READS = 16;

  // All simulated devices of a JVM are on one fabric. A queue's GID is its own, and never repeats.
  private static final Map<Endpoint, SimWorkQueue> FABRIC = new ConcurrentHashMap<>();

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

  SimWorkQueue(SimPd pd, int depth) {
    this.pd = pd;
    this.depth = depth;
    UUID gid = UUID.randomUUID();
    this.endpoint =
        new Endpoint(
            1,
            0,
            1,
            MTU_4096,
            MAX_READS,
            gid.getMostSignificantBits(),
            gid.getLeastSignificantBits());
    synchronized (pd.hca.keys()) {
      pd.liveKeys++;
    }
    FABRIC.put(endpoint, this);
  }

  /** Cuts every connection that the device has now. */
  public static void cutAll(SimHca hca) {
    FABRIC.values().stream()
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
      Posted next = posted.remove();
      int status = broken ? FLUSHED : run(next.request);
      next.end();
      broken = status != 0;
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
    if (FABRIC.remove(endpoint) != null) {
      synchronized (pd.hca.keys()) {
        pd.liveKeys--;
      }
    }
  }

  private @Nullable SimWorkQueue responder() {
    Endpoint remote = peer;
    SimWorkQueue far = remote == null ? null : FABRIC.get(remote);
    return far != null && !far.broken && !far.pd.isLost() && endpoint.equals(far.peer) ? far : null;
  }

  private int run(WorkRequest request) {
    SimWorkQueue far = responder();
    if (far == null) {
      return RETRIES_EXCEEDED;
    }
    SimPeer here = new SimPeer(pd.hca.keys(), pd);
    SimPeer there = new SimPeer(far.pd.hca.keys(), far.pd);
    boolean read = request.operation() != WorkRequest.Operation.WRITE;
    boolean atSource = true;
    try {
      for (long done = 0; done < request.length(); done += STEP) {
        int step = (int) Math.min(STEP, request.length() - done);
        atSource = true;
        byte[] bytes =
            read
                ? answer(there, request.part(done, step))
                : here.read(Right.LOCAL_READ, request.lkey(), request.address() + done, step);
        atSource = false;
        if (read) {
          here.write(Right.LOCAL_WRITE, request.lkey(), request.address() + done, bytes);
        } else {
          there.write(request.rkey(), request.iova() + done, bytes);
        }
        pd.hca.bytesMoved.addAndGet(step);
      }
      return 0;
    } catch (RdmaException refused) {
      if (read != atSource) {
        return LOCAL_PROTECTION;
      }
      // A responder that refuses a request goes into the error state too.
      far.broken = true;
      return REMOTE_ACCESS;
    }
  }

  private static byte[] answer(SimPeer there, WorkRequest request) {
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
