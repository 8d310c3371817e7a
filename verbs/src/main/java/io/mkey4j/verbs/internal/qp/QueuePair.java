package io.mkey4j.verbs.internal.qp;

import static io.mkey4j.verbs.internal.qp.QueueAbi.*;
import static io.mkey4j.verbs.internal.qp.QueueAbi.ATTR_RQ_PSN;
import static io.mkey4j.verbs.internal.qp.QueueAbi.ATTR_SQ_PSN;
import static io.mkey4j.verbs.internal.qp.QueueAbi.MASK_STATE;
import static io.mkey4j.verbs.internal.qp.QueueAbi.QPS_RESET;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.PreparedCall;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.IntConsumer;
import java.util.function.ToLongFunction;

/** A reliable connection and its completion queue. One thread at a time. */
public final class QueuePair implements WorkQueue {
  private static final int POLL_BATCH = 64;
  private static final int REQUEST_AT = POLL_BATCH * WC_SIZE;
  private static final int ENTRY_AT = REQUEST_AT + WR_SIZE;
  private static final int BAD_REQUEST_AT = ENTRY_AT + VerbsAbi.SGE_SIZE;
  private static final int MEMORY_SIZE = BAD_REQUEST_AT + Long.BYTES;

  // Every port takes it, and it fits the int of an entry.
  private static final long MAX_MESSAGE = 1L << 30;
  // The least that a card is known to have, for a driver that says 0, as MANA's did.
  private static final long UNKNOWN_MESSAGE = 16 << 20;
  private static final int MAX_READS = 16;

  // The kernel gives a neighbour one second to answer (core/addr.c, rdma_addr_find_l2_eth_by_grh).
  private static final int ROUTE_TRIES = 16;

  // A lost device completes nothing, so after this long without a completion it is asked.
  private static final long SILENCE_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
  // As in rdma-core's rc_pingpong. A responder answers "not ready" while it serves a page fault,
  // and the completion's timeout still bounds the wait.
  private static final byte RNR_TIMER_640_MICROS = 12;
  private static final byte RNR_RETRY_UNLIMITED = 7;

  private final VerbsPd pd;
  private final QueuePath path;
  private final Port port;

  private final Endpoint endpoint;
  private final int maxReadsAsked;
  private final long cq;
  private final long qp;
  private final PreparedCall postSend;
  private final PreparedCall pollCq;

  // Native, so that posting and polling copy nothing. The completions come first.
  private final Memory memory = new Memory(MEMORY_SIZE);
  private final long base = Pointer.nativeValue(memory);
  private final ByteBuffer structs = Libc.view(base, MEMORY_SIZE).order(ByteOrder.nativeOrder());

  private boolean closed;
  private boolean silent;
  private long silentSince;
  private int vendorError;

  // How many completions must still come before the last read or atomic has ended.
  private int untilAnswered;
  private int inFlight;

  /**
   * With room for {@code depth} requests. Fails with {@code EOPNOTSUPP} on a device with no queue
   * pairs.
   */
  public QueuePair(VerbsPd pd, QueuePath path, int depth) {
    this(pd, path, depth, init -> made(pd, Ibv.ibv_create_qp(pd.ibvPd(), init), "ibv_create_qp"));
  }

  /** {@code create} makes the {@code struct ibv_qp} from a {@code struct ibv_qp_init_attr}. */
  public QueuePair(VerbsPd pd, QueuePath path, int depth, ToLongFunction<byte[]> create) {
    ByteBuffer device = pd.queryDevice();
    maxReadsAsked = device.getInt(VerbsAbi.ATTR_MAX_READS_ASKED);
    this.pd = pd;
    this.path = path;
    this.port = path.port();
    memory.clear();
    cq = made(pd, Ibv.ibv_create_cq(pd.ibvContext(), depth, 0, 0, 0), "ibv_create_cq");
    try {
      pollCq =
          new PreparedCall(
              Structs.pointerAt(pd.ibvContext() + CONTEXT_POLL_CQ), cq, POLL_BATCH, base);
      postSend =
          new PreparedCall(
              Structs.pointerAt(pd.ibvContext() + CONTEXT_POST_SEND),
              0,
              base + REQUEST_AT,
              base + BAD_REQUEST_AT);
      ByteBuffer init =
          Structs.of(INIT_SIZE)
              .putLong(INIT_SEND_CQ, cq)
              .putLong(INIT_RECV_CQ, cq)
              .putInt(INIT_MAX_SEND_WR, depth)
              .putInt(INIT_MAX_RECV_WR, 1)
              .putInt(INIT_MAX_SEND_SGE, 1)
              .putInt(INIT_MAX_RECV_SGE, 1)
              .putInt(INIT_QP_TYPE, QPT_RC)
              // With 1, libmlx5 would copy small reads to their iova with the CPU (Linux,
              // hw/mlx5/qp.c,
              // configure_requester_scat_cqe). It does so for receives in any case, so none is
              // posted.
              .putInt(QueueAbi.INIT_SQ_SIG_ALL, 0);
      qp = create.applyAsLong(Structs.bytes(init));
    } catch (Throwable e) {
      Ibv.ibv_destroy_cq(cq);
      throw e;
    }
    pd.made();
    try {
      // A random start keeps a late packet of an earlier connection with this number out of this
      // one.
      endpoint =
          new Endpoint(
              Structs.intAt(qp + QP_NUM),
              ThreadLocalRandom.current().nextInt(Endpoint.LIMIT),
              port.lid(),
              port.mtu(),
              Math.min(MAX_READS, device.getInt(VerbsAbi.ATTR_MAX_READS_ANSWERED)),
              port.gidHigh(),
              port.gidLow());
    } catch (Throwable e) {
      Teardown.undo(e, this::close);
      throw e;
    }
  }

  /** The {@code struct ibv_qp}, until it is closed. */
  public long pointer() {
    checkOpen();
    return qp;
  }

  // A borrowed PD may have several wrappers.
  @Override
  public boolean isOn(Pd other) {
    return pd.equals(other) || (other instanceof VerbsPd && other.ibvPd() == pd.ibvPd());
  }

  @Override
  public Endpoint endpoint() {
    return endpoint;
  }

  @Override
  public long maxMessage() {
    return port.maxMessage() == 0 ? UNKNOWN_MESSAGE : Math.min(MAX_MESSAGE, port.maxMessage());
  }

  @Override
  public void connect(Endpoint remote) {
    connect(
        remote,
        VerbsAbi.ACCESS_REMOTE_READ
            | VerbsAbi.ACCESS_REMOTE_WRITE
            | (pd.attributes().atomics() ? VerbsAbi.ACCESS_REMOTE_ATOMIC : 0));
  }

  /** Drops every request, so that none runs late, and connects to itself for local requests. */
  public void resetToLoopback() {
    moveTo(QPS_RESET, MASK_STATE, Structs.of(ATTR_SIZE));
    connect(endpoint, 0);
  }

  private void connect(Endpoint remote, int rights) {
    moveTo(
        QPS_INIT,
        MASK_INIT,
        Structs.of(ATTR_SIZE)
            .put(ATTR_PORT_NUM, (byte) port.number())
            .putShort(QueueAbi.ATTR_PKEY_INDEX, (short) path.pkeyIndex())
            .putInt(ATTR_ACCESS_FLAGS, rights));
    byte[] gid = new byte[GID_SIZE];
    ByteBuffer.wrap(gid).putLong(remote.gidHigh()).putLong(remote.gidLow());
    moveTo(
        QPS_RTR,
        MASK_RTR,
        Structs.of(ATTR_SIZE)
            .putInt(ATTR_PATH_MTU, Math.min(port.mtu(), remote.mtu()))
            .putInt(ATTR_DEST_QP_NUM, remote.number())
            .putInt(ATTR_RQ_PSN, remote.psn())
            .put(ATTR_MAX_DEST_RD_ATOMIC, (byte) endpoint.maxReads())
            .put(ATTR_MIN_RNR_TIMER, RNR_TIMER_640_MICROS)
            .put(ATTR_AH_PORT_NUM, (byte) port.number())
            .putShort(ATTR_DLID, (short) remote.lid())
            .put(ATTR_IS_GLOBAL, (byte) 1)
            .put(ATTR_DGID, gid)
            .put(ATTR_SGID_INDEX, (byte) port.gidIndex())
            .put(QueueAbi.ATTR_SERVICE_LEVEL, (byte) path.serviceLevel())
            .put(QueueAbi.ATTR_TRAFFIC_CLASS, (byte) path.trafficClass())
            .put(ATTR_HOP_LIMIT, (byte) 64));
    moveTo(
        QPS_RTS,
        MASK_RTS,
        Structs.of(ATTR_SIZE)
            .put(ATTR_TIMEOUT, (byte) path.ackTimeout())
            .putInt(ATTR_SQ_PSN, endpoint.psn())
            .put(ATTR_RETRY_CNT, (byte) path.retries())
            .put(ATTR_RNR_RETRY, RNR_RETRY_UNLIMITED)
            .put(ATTR_MAX_RD_ATOMIC, (byte) Math.min(maxReadsAsked, remote.maxReads())));
  }

  @Override
  public void post(WorkRequest request) {
    checkOpen();
    // Otherwise it could send what a read has yet to fetch, or change what a read is yet to see.
    boolean fenced = untilAnswered > 0 && request.operation() != WorkRequest.Operation.READ;
    structs
        .putLong(ENTRY_AT + VerbsAbi.SGE_ADDR, request.address())
        .putInt(ENTRY_AT + VerbsAbi.SGE_LENGTH, Math.toIntExact(request.length()))
        .putInt(ENTRY_AT + VerbsAbi.SGE_LKEY, request.lkey())
        .putLong(REQUEST_AT + WR_SG_LIST, base + ENTRY_AT)
        .putInt(REQUEST_AT + WR_NUM_SGE, 1)
        .putInt(REQUEST_AT + WR_SEND_FLAGS, SEND_SIGNALED | (fenced ? QueueAbi.SEND_FENCE : 0));
    switch (request.operation()) {
      case READ -> putRdma(WR_RDMA_READ, request);
      case WRITE -> putRdma(WR_RDMA_WRITE, request);
      case FETCH_ADD -> putAtomic(WR_ATOMIC_FETCH_AND_ADD, request);
      case COMPARE_SWAP -> putAtomic(WR_ATOMIC_CMP_AND_SWP, request);
    }
    pd.loss().check(postSend.with(0, qp).call(), "ibv_post_send");
    inFlight++;
    untilAnswered = request.operation() == WorkRequest.Operation.WRITE ? 0 : inFlight;
  }

  @Override
  public void poll(IntConsumer statuses) {
    checkOpen();
    int count = pollCq.call();
    if (count < 0) {
      checkDevice();
      throw new RdmaException(RdmaException.Reason.UNKNOWN, "ibv_poll_cq returned " + count);
    }
    inFlight -= count;
    untilAnswered = Math.max(0, untilAnswered - count);
    polled(count > 0);
    // The consumer may close the queue pair, which frees the completions.
    for (int at = 0; at < count * WC_SIZE && !closed; at += WC_SIZE) {
      int status = structs.getInt(at + WC_STATUS);
      if (status != QueueAbi.WC_SUCCESS) {
        vendorError = structs.getInt(at + QueueAbi.WC_VENDOR_ERR);
        checkDevice();
      }
      statuses.accept(status);
    }
  }

  /** Notes whether a poll gave completions, and throws if the device is lost. */
  public void polled(boolean any) {
    pd.loss().check();
    if (any) {
      silent = false;
    } else {
      noteSilence();
    }
  }

  @Override
  public boolean isBroken() {
    ByteBuffer attr = Structs.of(ATTR_SIZE);
    pd.loss()
        .check(
            Ibv.ibv_query_qp(pointer(), Structs.bytes(attr), MASK_STATE, new byte[INIT_SIZE]),
            "ibv_query_qp");
    return attr.getInt(ATTR_QP_STATE) == QueueAbi.QPS_ERR;
  }

  @Override
  public int vendorError() {
    return vendorError;
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      Teardown.all(
          () -> pd.loss().checkFreed(Ibv.ibv_destroy_qp(qp), "ibv_destroy_qp"),
          () -> pd.freed(Ibv.ibv_destroy_cq(cq), "ibv_destroy_cq"),
          memory::close,
          postSend::close,
          pollCq::close);
    }
  }

  private static long made(VerbsPd pd, long pointer, String call) {
    if (pointer == 0) {
      throw pd.loss().failure(call, Native.getLastError());
    }
    return pointer;
  }

  private void noteSilence() {
    long now = System.nanoTime();
    if (!silent) {
      silent = true;
      silentSince = now;
    } else if (now - silentSince > SILENCE_NANOS) {
      silentSince = now;
      checkDevice();
    }
  }

  private void checkDevice() {
    if (pd.loss().probe()) {
      pd.loss().check();
    }
  }

  private void putRdma(int opcode, WorkRequest request) {
    structs
        .putInt(REQUEST_AT + WR_OPCODE, opcode)
        .putLong(REQUEST_AT + WR_RDMA_ADDR, request.iova())
        .putInt(REQUEST_AT + WR_RDMA_RKEY, request.rkey());
  }

  private void putAtomic(int opcode, WorkRequest request) {
    structs
        .putInt(REQUEST_AT + WR_OPCODE, opcode)
        .putLong(REQUEST_AT + WR_ATOMIC_ADDR, request.iova())
        .putInt(REQUEST_AT + WR_ATOMIC_RKEY, request.rkey())
        .putLong(REQUEST_AT + WR_ATOMIC_COMPARE_ADD, request.operand())
        .putLong(REQUEST_AT + WR_ATOMIC_SWAP, request.replacement());
  }

  private void moveTo(int state, int mask, ByteBuffer attr) {
    checkOpen();
    byte[] bytes = Structs.bytes(attr.putInt(ATTR_QP_STATE, state));
    int errno;
    int tries = 0;
    do {
      errno = Ibv.ibv_modify_qp(qp, bytes, mask);
    } while (errno == LibcAbi.ETIMEDOUT
        && ++tries < ROUTE_TRIES
        && !Thread.currentThread().isInterrupted());
    if (errno == LibcAbi.ETIMEDOUT) {
      throw Errno.failure(
          RdmaException.Reason.TIMEOUT,
          "finding the peer's address on the network, in ibv_modify_qp,",
          errno);
    }
    pd.loss().check(errno, "ibv_modify_qp to state " + state);
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the queue pair is closed");
    }
  }
}
