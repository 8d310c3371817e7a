package io.mkey4j.verbs.internal.qp;

import static io.mkey4j.verbs.internal.qp.QueueAbi.*;
import static io.mkey4j.verbs.internal.qp.QueueAbi.MASK_STATE;
import static io.mkey4j.verbs.internal.qp.QueueAbi.QPS_RESET;
import static io.mkey4j.verbs.internal.qp.QueueAbi.WC_ID;
import static io.mkey4j.verbs.internal.qp.QueueAbi.WR_ID;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/** A reliable connection and its completion queue. One thread at a time. */
public final class QueuePair implements AutoCloseable {
  /** A range as a work request names it, on either side. */
  public record Span(long address, int length, int key) {}

  /** Told of each completion, in the order of the requests. */
  public interface Completions {
    void completed(long id, int status);
  }

  private static final int POLL_BATCH = 16;

  public static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(10);
  // As in rdma-core's rc_pingpong. A responder answers "not ready" while it serves a page fault,
  // and the completion's timeout still bounds the wait.
  private static final byte RNR_TIMER_640_MICROS = 12;
  private static final byte RNR_RETRY_UNLIMITED = 7;

  private static final int ACK_TIMEOUT_67_MS = 14;
  private static final int RETRIES = 7;

  private final Pd pd;
  private final Port port;
  private final Duration timeout;
  private final long cq;
  private final long qp;
  private final com.sun.jna.Function postSend;
  private final com.sun.jna.Function pollCq;
  private final ByteBuffer completions = Structs.of(POLL_BATCH * WC_SIZE);
  private String route = "";
  private boolean closed;

  /** Fails with {@code EOPNOTSUPP} on a device with no queue pairs. */
  public QueuePair(Pd pd, Port port) {
    this(pd, port, DEFAULT_TIMEOUT);
  }

  /** Waits up to {@code timeout} for each completion. */
  public QueuePair(Pd pd, Port port, Duration timeout) {
    this(pd, port, timeout, 1);
  }

  /** With room for {@code depth} requests in flight. */
  public QueuePair(Pd pd, Port port, Duration timeout, int depth) {
    this.timeout = timeout;
    this.pd = pd;
    this.port = port;
    postSend = Structs.function(Structs.pointerAt(pd.ibvContext() + CONTEXT_POST_SEND));
    pollCq = Structs.function(Structs.pointerAt(pd.ibvContext() + CONTEXT_POLL_CQ));
    cq = Ibv.made(Ibv.ibv_create_cq(pd.ibvContext(), depth, 0, 0, 0), "ibv_create_cq");
    ByteBuffer init =
        Structs.of(INIT_SIZE)
            .putLong(INIT_SEND_CQ, cq)
            .putLong(INIT_RECV_CQ, cq)
            .putInt(INIT_MAX_SEND_WR, depth)
            .putInt(INIT_MAX_RECV_WR, 1)
            .putInt(INIT_MAX_SEND_SGE, 1)
            .putInt(INIT_MAX_RECV_SGE, 1)
            .putInt(INIT_QP_TYPE, QPT_RC);
    try {
      qp = Ibv.made(Ibv.ibv_create_qp(pd.ibvPd(), Structs.bytes(init)), "ibv_create_qp");
    } catch (Throwable e) {
      Ibv.ibv_destroy_cq(cq);
      throw e;
    }
  }

  public int number() {
    checkOpen();
    return Structs.intAt(qp + QP_NUM);
  }

  /** Connects to queue pair {@code remoteNumber} at {@code remote}, which must do the same. */
  public void connect(Port remote, int remoteNumber) {
    connect(
        remote,
        remoteNumber,
        VerbsAbi.ACCESS_REMOTE_READ
            | VerbsAbi.ACCESS_REMOTE_WRITE
            | (pd.attributes().atomics() ? VerbsAbi.ACCESS_REMOTE_ATOMIC : 0));
  }

  /** Drops every request, so that none runs late, and connects to itself for local requests. */
  public void resetToLoopback() {
    moveTo(QPS_RESET, MASK_STATE, Structs.of(ATTR_SIZE));
    connect(port, number(), 0);
  }

  private void connect(Port remote, int remoteNumber, int rights) {
    route = "from GID %s (index %s) to GID %s".formatted(port.gid(), port.gidIndex(), remote.gid());
    moveTo(
        QPS_INIT,
        MASK_INIT,
        Structs.of(ATTR_SIZE)
            .put(ATTR_PORT_NUM, (byte) port.number())
            .putInt(ATTR_ACCESS_FLAGS, rights));
    byte[] gid = new byte[GID_SIZE];
    ByteBuffer.wrap(gid).putLong(remote.gidHigh()).putLong(remote.gidLow());
    moveTo(
        QPS_RTR,
        MASK_RTR,
        Structs.of(ATTR_SIZE)
            .putInt(ATTR_PATH_MTU, Math.min(port.mtu(), remote.mtu()))
            .putInt(ATTR_DEST_QP_NUM, remoteNumber)
            .put(ATTR_MAX_DEST_RD_ATOMIC, (byte) 1)
            .put(ATTR_MIN_RNR_TIMER, RNR_TIMER_640_MICROS)
            .put(ATTR_AH_PORT_NUM, (byte) port.number())
            .putShort(ATTR_DLID, (short) remote.lid())
            .put(ATTR_IS_GLOBAL, (byte) 1)
            .put(ATTR_DGID, gid)
            .put(ATTR_SGID_INDEX, (byte) port.gidIndex())
            .put(ATTR_HOP_LIMIT, (byte) 64));
    moveTo(
        QPS_RTS,
        MASK_RTS,
        Structs.of(ATTR_SIZE)
            .put(ATTR_TIMEOUT, (byte) ACK_TIMEOUT_67_MS)
            .put(ATTR_RETRY_CNT, (byte) RETRIES)
            .put(ATTR_RNR_RETRY, RNR_RETRY_UNLIMITED)
            .put(ATTR_MAX_RD_ATOMIC, (byte) 1));
  }

  public void read(Span local, long iova, int rkey) {
    execute("RDMA read", local, iova, rdma(WR_RDMA_READ, iova, rkey));
  }

  public void write(Span local, long iova, int rkey) {
    execute("RDMA write", local, iova, rdma(WR_RDMA_WRITE, iova, rkey));
  }

  /** The old value lands in {@code local}, which is 8 bytes. */
  public void fetchAdd(Span local, long iova, int rkey, long addend) {
    execute("fetch-and-add", local, iova, atomic(WR_ATOMIC_FETCH_AND_ADD, iova, rkey, addend));
  }

  /** The old value lands in {@code local}, which is 8 bytes. */
  public void compareSwap(Span local, long iova, int rkey, long expected, long replacement) {
    execute(
        "compare-and-swap",
        local,
        iova,
        atomic(WR_ATOMIC_CMP_AND_SWP, iova, rkey, expected).putLong(WR_ATOMIC_SWAP, replacement));
  }

  /** Posts a {@code struct ibv_send_wr}, which is to complete with this id. */
  public void post(long id, ByteBuffer request) {
    checkOpen();
    request.putLong(WR_ID, id).putInt(WR_SEND_FLAGS, SEND_SIGNALED);
    Ibv.check(
        postSend.invokeInt(new Object[] {qp, Structs.bytes(request), new long[1]}),
        "ibv_post_send");
  }

  /** Reports some of the completions that have come, and returns how many. It does not wait. */
  public int poll(Completions receiver) {
    checkOpen();
    int count = pollCq.invokeInt(new Object[] {cq, POLL_BATCH, Structs.bytes(completions)});
    if (count < 0) {
      throw new RdmaException(RdmaException.Reason.UNKNOWN, "ibv_poll_cq returned " + count);
    }
    for (int at = 0; at < count * WC_SIZE; at += WC_SIZE) {
      receiver.completed(completions.getLong(at + WC_ID), completions.getInt(at + WC_STATUS));
    }
    return count;
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      Teardown.all(
          () -> Ibv.check(Ibv.ibv_destroy_qp(qp), "ibv_destroy_qp"),
          () -> Ibv.check(Ibv.ibv_destroy_cq(cq), "ibv_destroy_cq"));
    }
  }

  private static ByteBuffer rdma(int opcode, long iova, int rkey) {
    return Structs.of(WR_SIZE)
        .putInt(WR_OPCODE, opcode)
        .putLong(WR_RDMA_ADDR, iova)
        .putInt(WR_RDMA_RKEY, rkey);
  }

  private static ByteBuffer atomic(int opcode, long iova, int rkey, long operand) {
    return Structs.of(WR_SIZE)
        .putInt(WR_OPCODE, opcode)
        .putLong(WR_ATOMIC_ADDR, iova)
        .putInt(WR_ATOMIC_RKEY, rkey)
        .putLong(WR_ATOMIC_COMPARE_ADD, operand);
  }

  private void moveTo(int state, int mask, ByteBuffer attr) {
    checkOpen();
    Ibv.check(
        Ibv.ibv_modify_qp(qp, Structs.bytes(attr.putInt(ATTR_QP_STATE, state)), mask),
        "ibv_modify_qp to state " + state);
  }

  private void execute(String operation, Span local, long iova, ByteBuffer request) {
    checkOpen();
    try (Memory sge = new Memory(VerbsAbi.SGE_SIZE)) {
      sge.setLong(VerbsAbi.SGE_ADDR, local.address());
      sge.setInt(VerbsAbi.SGE_LENGTH, local.length());
      sge.setInt(VerbsAbi.SGE_LKEY, local.key());
      post(0, request.putLong(WR_SG_LIST, Pointer.nativeValue(sge)).putInt(WR_NUM_SGE, 1));
    }
    String what =
        "%s of %s bytes at iova 0x%x, %s,".formatted(operation, local.length(), iova, route);
    int status = awaitCompletion(what);
    if (status != WC_SUCCESS) {
      boolean refused =
          status == WC_REM_ACCESS_ERR || status == WC_REM_INV_REQ_ERR || status == WC_LOC_PROT_ERR;
      throw new RdmaException(
          refused ? RdmaException.Reason.ACCESS_REFUSED : RdmaException.Reason.UNKNOWN,
          what + " completed with ibv_wc_status " + status);
    }
  }

  private int awaitCompletion(String what) {
    int[] result = new int[1];
    long start = System.nanoTime();
    while (System.nanoTime() - start < timeout.toNanos()) {
      if (poll((id, status) -> result[0] = status) > 0) {
        return result[0];
      }
      LockSupport.parkNanos(20_000);
    }
    throw new RdmaException(
        RdmaException.Reason.TIMEOUT, what + " did not complete in " + timeout.toSeconds() + " s");
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the queue pair is closed");
    }
  }
}
