package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.fabric.FabricLink;
import io.mkey4j.sim.internal.fabric.FabricRequest;
import io.mkey4j.sim.internal.fabric.FabricRequest.Answer;
import io.mkey4j.sim.internal.fabric.SimStatus;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.seam.WorkRequest.Operation;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Runs the oldest request of a {@link SimWorkQueue}, in steps. One thread at a time. */
final class SimRequester {
  /** What {@link #run} gives for a request that must be run again. */
  static final int PAUSED = -1;

  private static final int STEP = 1 << 20;
  private static final long NOT_READY_NANOS = TimeUnit.MILLISECONDS.toNanos(500);

  private final SimWorkQueue queue;
  private final SimPd pd;
  private final SimPeer here;

  // Of a request that is half done: its bytes so far, and the rest if that needs no key.
  private long moved;
  private @Nullable Supplier<byte[]> uncheckedRest;
  private @Nullable Long notReadySince;

  SimRequester(SimWorkQueue queue, SimPd pd) {
    this.queue = queue;
    this.pd = pd;
    this.here = new SimPeer(pd.hca.keys(), pd);
  }

  /** Gives its status. {@code link} is null unless the peer is in another process. */
  int run(WorkRequest request, Endpoint remote, @Nullable FabricLink link) {
    int status;
    try {
      status = advance(request, remote, link);
    } catch (RdmaException refused) {
      status = SimStatus.LOCAL_PROTECTION;
    }
    if (status == SimResponder.NOT_READY) {
      notReadySince = notReadySince != null ? notReadySince : Long.valueOf(System.nanoTime());
      status = System.nanoTime() - notReadySince < NOT_READY_NANOS ? PAUSED : SimStatus.NEVER_READY;
    }
    if (status != PAUSED) {
      moved = 0;
      uncheckedRest = null;
      notReadySince = null;
    }
    return status;
  }

  private int advance(WorkRequest request, Endpoint remote, @Nullable FabricLink link) {
    Operation operation = request.operation();
    long pause =
        operation == Operation.READ || operation == Operation.WRITE ? pd.hca.pauseAfter : 0;
    if (moved > 0 && pause > 0) {
      return PAUSED;
    }
    long end = pause > 0 ? Math.min(pause, request.length()) : request.length();
    if (uncheckedRest != null) {
      store(request.part(moved, end - moved), uncheckedRest.get());
      pd.hca.bytesMoved.addAndGet(end - moved);
      return 0;
    }
    // Each part meets the key again (Linux, sw/rxe/rxe_resp.c, check_rkey and rxe_recheck_mr).
    do {
      long length = Math.min(link == null ? STEP : FabricRequest.MAX_PAYLOAD, end - moved);
      int status = step(request, length, remote, link);
      if (status != 0) {
        return status;
      }
      moved += length;
      pd.hca.bytesMoved.addAndGet(length);
    } while (moved < end);
    if (end == request.length()) {
      return 0;
    }
    uncheckedRest =
        operation == Operation.READ
            ? checkOnce(SimWorkQueue.pdOf(remote), request.part(end, request.length() - end))
            : null;
    return PAUSED;
  }

  private int step(WorkRequest request, long length, Endpoint remote, @Nullable FabricLink link) {
    WorkRequest part = request.part(moved, length);
    boolean fetches = request.operation().fetches();
    WorkRequest told =
        request.operation() == Operation.SEND
            ? new WorkRequest(Operation.SEND, 0, 0, moved, 0, length, request.length(), 0)
            : part;
    FabricRequest sent =
        new FabricRequest(
            queue.endpoint(),
            remote,
            told,
            ByteBuffer.wrap(fetches || length == 0 ? new byte[0] : load(part)));
    Answer answer =
        link == null
            ? SimWorkQueue.deliver(sent)
            : link.send(sent).orElse(Answer.of(SimStatus.RETRIES_EXCEEDED));
    if (answer.status() == 0 && fetches) {
      store(part, FabricRequest.bytesOf(answer.bytes()));
    }
    return answer.status();
  }

  private byte[] load(WorkRequest part) {
    synchronized (queue) {
      queue.checkOpen();
      return here.read(Right.LOCAL_READ, part.lkey(), part.address(), (int) part.length());
    }
  }

  private void store(WorkRequest part, byte[] bytes) {
    synchronized (queue) {
      queue.checkOpen();
      here.write(Right.LOCAL_WRITE, part.lkey(), part.address(), bytes);
    }
  }

  // siw answers a whole read after one check (Linux, sw/siw/siw_qp_tx.c, siw_check_sgl_tx).
  private static @Nullable Supplier<byte[]> checkOnce(@Nullable SimPd far, WorkRequest rest) {
    if (far == null || far.hca.specification().rechecksReads()) {
      return null;
    }
    try {
      return new SimPeer(far.hca.keys(), far)
          .readLater(rest.rkey(), rest.iova(), Math.toIntExact(rest.length()));
    } catch (RdmaException refusedAgainLater) {
      return null;
    }
  }
}
