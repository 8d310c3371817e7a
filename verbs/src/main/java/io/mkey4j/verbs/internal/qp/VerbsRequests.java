package io.mkey4j.verbs.internal.qp;

import static java.util.Objects.requireNonNull;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.PreparedCall;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.QueueShape;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * Posts to a queue pair and polls it. The structs lie in native memory, so that neither copies
 * anything. One thread at a time.
 *
 * <p>Of the requests that are posted together only the last asks for a completion, whose id tells
 * how many have ended.
 */
final class VerbsRequests {
  static final int MAX_INLINE = 64;

  private static final int BATCH = 64;
  private static final long RECEIVE_ID = -1;
  private static final int SEND_SIZE = QueueAbi.WR_SIZE + VerbsAbi.SGE_SIZE + MAX_INLINE;
  private static final int RECEIVE_SIZE = MessageAbi.RECV_SIZE + VerbsAbi.SGE_SIZE;
  private static final int BAD_REQUEST_AT = BATCH * QueueAbi.WC_SIZE;
  private static final int SENDS_AT = BAD_REQUEST_AT + Long.BYTES;

  private final DeviceLoss loss;
  private final int maxInline;
  private final int sendBatch;
  private final int receiveBatch;
  private final int receivesAt;
  private final Memory memory;
  private final long base;
  private final ByteBuffer structs;
  private final PreparedCall postSend;
  private final PreparedCall postReceive;
  private final PreparedCall pollCq;
  private final PreparedCall notifyCq;

  private int queuedSends;
  private int queuedReceives;
  private long posted;
  private long ended;

  /** How many must have ended before the last read or atomic has. */
  private long answeredAfter;

  private long fencedAfter;
  private int vendorError;
  private boolean closed;

  VerbsRequests(VerbsPd pd, long qp, long cq, QueueShape shape, int maxInline) {
    this.loss = pd.loss();
    this.maxInline = maxInline;
    sendBatch = Math.min(BATCH, shape.depth());
    receiveBatch = Math.min(BATCH, shape.receives());
    receivesAt = SENDS_AT + sendBatch * SEND_SIZE;
    int size = receivesAt + receiveBatch * RECEIVE_SIZE;
    memory = new Memory(size);
    memory.clear();
    base = Pointer.nativeValue(memory);
    structs = Libc.view(base, size).order(ByteOrder.nativeOrder());
    long context = pd.ibvContext();
    postSend =
        new PreparedCall(
            Structs.pointerAt(context + QueueAbi.CONTEXT_POST_SEND),
            qp,
            base + SENDS_AT,
            base + BAD_REQUEST_AT);
    postReceive =
        new PreparedCall(
            Structs.pointerAt(context + MessageAbi.CONTEXT_POST_RECV),
            qp,
            base + receivesAt,
            base + BAD_REQUEST_AT);
    pollCq =
        new PreparedCall(Structs.pointerAt(context + QueueAbi.CONTEXT_POLL_CQ), cq, BATCH, base);
    notifyCq = new PreparedCall(Structs.pointerAt(context + MessageAbi.CONTEXT_NOTIFY_CQ), cq, 0);
  }

  /** As {@link WorkQueue#post}. */
  void post(WorkRequest request, @Nullable ByteBuffer bytes, int from) {
    if (request.operation() == WorkRequest.Operation.RECEIVE) {
      queueReceive(request);
    } else {
      queueSend(request, bytes, from);
    }
    if (queuedSends == sendBatch || (queuedReceives > 0 && queuedReceives == receiveBatch)) {
      flush();
    }
  }

  // Receives go first, since a send may be what invites the peer to use them.
  void flush() {
    if (queuedReceives > 0) {
      structs.putLong(receivesAt + (queuedReceives - 1) * RECEIVE_SIZE + MessageAbi.RECV_NEXT, 0);
      queuedReceives = 0;
      loss.check(postReceive.call(), "ibv_post_recv");
    }
    if (queuedSends > 0) {
      int last = SENDS_AT + (queuedSends - 1) * SEND_SIZE;
      int flags = last + QueueAbi.WR_SEND_FLAGS;
      structs
          .putLong(last + MessageAbi.WR_NEXT, 0)
          .putInt(flags, structs.getInt(flags) | QueueAbi.SEND_SIGNALED);
      queuedSends = 0;
      loss.check(postSend.call(), "ibv_post_send");
    }
  }

  /** Gives all that have come, and says whether there were any. */
  boolean poll(WorkQueue.Listener listener) {
    boolean any = false;
    // The listener may close the queue pair, which frees the completions.
    for (int count = BATCH; count == BATCH && !closed; any |= count > 0) {
      count = pollCq.call();
      if (count < 0) {
        loss.checkNow();
        throw new RdmaException(RdmaException.Reason.UNKNOWN, "ibv_poll_cq returned " + count);
      }
      for (int at = 0; at < count * QueueAbi.WC_SIZE && !closed; at += QueueAbi.WC_SIZE) {
        report(at, listener);
      }
    }
    return any;
  }

  void arm() {
    loss.check(notifyCq.call(), "ibv_req_notify_cq");
  }

  int vendorError() {
    return vendorError;
  }

  void close() {
    closed = true;
    Teardown.all(
        memory::close, postSend::close, postReceive::close, pollCq::close, notifyCq::close);
  }

  private void report(int at, WorkQueue.Listener listener) {
    int status = structs.getInt(at + QueueAbi.WC_STATUS);
    long id = structs.getLong(at + MessageAbi.WC_ID);
    if (status != QueueAbi.WC_SUCCESS) {
      vendorError = structs.getInt(at + QueueAbi.WC_VENDOR_ERR);
      loss.checkNow();
    }

    if (id == RECEIVE_ID && receiveBatch > 0) {
      listener.received(status, structs.getInt(at + MessageAbi.WC_BYTES));
      return;
    }
    // Requests that are posted elsewhere have no ids, and each has a completion.
    for (; ended < Math.min(id, posted); ended++) {
      // A flush does not show that those before it have succeeded.
      listener.completed(status == QueueAbi.WC_WR_FLUSH_ERR ? status : QueueAbi.WC_SUCCESS);
    }
    ended++;
    listener.completed(status);
  }

  private void queueReceive(WorkRequest request) {
    int at = receivesAt + queuedReceives++ * RECEIVE_SIZE;
    int entry = at + MessageAbi.RECV_SIZE;
    putEntry(entry, request.address(), request);
    structs
        .putLong(at + MessageAbi.RECV_ID, RECEIVE_ID)
        .putLong(at + MessageAbi.RECV_NEXT, base + at + RECEIVE_SIZE)
        .putLong(at + MessageAbi.RECV_SG_LIST, base + entry)
        .putInt(at + MessageAbi.RECV_NUM_SGE, entries(request));
  }

  private void queueSend(WorkRequest request, @Nullable ByteBuffer bytes, int from) {
    int at = SENDS_AT + queuedSends++ * SEND_SIZE;
    int entry = at + QueueAbi.WR_SIZE;
    // Otherwise it could send what a read has yet to fetch, or change what a read is yet to see.
    boolean fenced =
        ended < answeredAfter
            && fencedAfter < answeredAfter
            && request.operation() != WorkRequest.Operation.READ;
    fencedAfter = fenced ? answeredAfter : fencedAfter;
    // A fence does not help bytes that are copied now.
    boolean inline = bytes != null && request.length() <= maxInline && ended >= answeredAfter;
    if (inline) {
      structs.put(entry + VerbsAbi.SGE_SIZE, requireNonNull(bytes), from, (int) request.length());
    }
    putEntry(entry, inline ? base + entry + VerbsAbi.SGE_SIZE : request.address(), request);
    structs
        .putLong(at + MessageAbi.WR_ID, posted++)
        .putLong(at + MessageAbi.WR_NEXT, base + at + SEND_SIZE)
        .putLong(at + QueueAbi.WR_SG_LIST, base + entry)
        .putInt(at + QueueAbi.WR_NUM_SGE, entries(request))
        .putInt(
            at + QueueAbi.WR_SEND_FLAGS,
            (fenced ? QueueAbi.SEND_FENCE : 0) | (inline ? MessageAbi.SEND_INLINE : 0));
    switch (request.operation()) {
      case READ -> putRdma(at, QueueAbi.WR_RDMA_READ, request);
      case WRITE -> putRdma(at, QueueAbi.WR_RDMA_WRITE, request);
      case FETCH_ADD -> putAtomic(at, QueueAbi.WR_ATOMIC_FETCH_AND_ADD, request);
      case COMPARE_SWAP -> putAtomic(at, QueueAbi.WR_ATOMIC_CMP_AND_SWP, request);
      case SEND, RECEIVE -> structs.putInt(at + QueueAbi.WR_OPCODE, MessageAbi.WR_SEND);
    }
    answeredAfter = request.operation().fetches() ? posted : answeredAfter;
  }

  // To a ConnectX an entry of length 0 means 2 GiB.
  private static int entries(WorkRequest request) {
    return request.length() == 0 ? 0 : 1;
  }

  private void putEntry(int at, long address, WorkRequest request) {
    structs
        .putLong(at + VerbsAbi.SGE_ADDR, address)
        .putInt(at + VerbsAbi.SGE_LENGTH, Math.toIntExact(request.length()))
        .putInt(at + VerbsAbi.SGE_LKEY, request.lkey());
  }

  private void putRdma(int at, int opcode, WorkRequest request) {
    structs
        .putInt(at + QueueAbi.WR_OPCODE, opcode)
        .putLong(at + QueueAbi.WR_RDMA_ADDR, request.iova())
        .putInt(at + QueueAbi.WR_RDMA_RKEY, request.rkey());
  }

  private void putAtomic(int at, int opcode, WorkRequest request) {
    structs
        .putInt(at + QueueAbi.WR_OPCODE, opcode)
        .putLong(at + QueueAbi.WR_ATOMIC_ADDR, request.iova())
        .putInt(at + QueueAbi.WR_ATOMIC_RKEY, request.rkey())
        .putLong(at + QueueAbi.WR_ATOMIC_COMPARE_ADD, request.operand())
        .putLong(at + QueueAbi.WR_ATOMIC_SWAP, request.replacement());
  }
}
