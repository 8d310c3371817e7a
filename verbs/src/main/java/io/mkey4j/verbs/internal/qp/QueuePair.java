package io.mkey4j.verbs.internal.qp;

import static io.mkey4j.verbs.internal.qp.QueueAbi.*;
import static io.mkey4j.verbs.internal.qp.QueueAbi.ATTR_RQ_PSN;
import static io.mkey4j.verbs.internal.qp.QueueAbi.ATTR_SQ_PSN;
import static io.mkey4j.verbs.internal.qp.QueueAbi.MASK_STATE;
import static io.mkey4j.verbs.internal.qp.QueueAbi.QPS_RESET;
import static java.util.Objects.requireNonNull;

import com.sun.jna.Native;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.QueueShape;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/** A reliable connection and its completion queue. One thread at a time. */
public final class QueuePair implements WorkQueue {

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

  // A message that finds no receive must fail, which takes six retries of this.
  private static final byte RNR_TIMER_82_MILLIS = 26;
  private static final byte RNR_RETRY_MOST = 6;

  private final VerbsPd pd;
  private final QueuePath path;
  private final Port port;

  private final Endpoint endpoint;
  private final int maxReadsAsked;
  private final long cq;
  private final long qp;
  private final boolean hasMessages;
  private final @Nullable VerbsEvents events;
  private final VerbsRequests requests;
  private boolean closed;
  private boolean silent;
  private long silentSince;

  /** Fails with {@code EOPNOTSUPP} on a device with no queue pairs. */
  public QueuePair(VerbsPd pd, QueuePath path, QueueShape shape, @Nullable Notice notice) {
    this(pd, path, shape, notice, init -> create(pd, init, shape.receives() > 0));
  }

  /** {@code create} makes the {@code struct ibv_qp} from a {@code struct ibv_qp_init_attr}. */
  public QueuePair(VerbsPd pd, QueuePath path, int depth, ToLongFunction<byte[]> create) {
    this(pd, path, new QueueShape(depth, 0), null, create);
  }

  private QueuePair(
      VerbsPd pd,
      QueuePath path,
      QueueShape shape,
      @Nullable Notice notice,
      ToLongFunction<byte[]> create) {
    ByteBuffer device = pd.queryDevice();
    maxReadsAsked = device.getInt(VerbsAbi.ATTR_MAX_READS_ASKED);
    this.pd = pd;
    this.path = path;
    this.port = path.port();
    hasMessages = shape.receives() > 0;
    events = notice == null ? null : (VerbsEvents) notice.events();
    cq =
        made(
            pd,
            Ibv.ibv_create_cq(
                pd.ibvContext(),
                shape.depth() + shape.receives(),
                0,
                events == null ? 0 : events.pointer(),
                0),
            "ibv_create_cq");
    long created = 0;
    try {
      ByteBuffer init =
          Structs.of(INIT_SIZE)
              .putLong(INIT_SEND_CQ, cq)
              .putLong(INIT_RECV_CQ, cq)
              .putInt(INIT_MAX_SEND_WR, shape.depth())
              .putInt(INIT_MAX_RECV_WR, Math.max(1, shape.receives()))
              .putInt(INIT_MAX_SEND_SGE, 1)
              .putInt(INIT_MAX_RECV_SGE, 1)
              .putInt(MessageAbi.INIT_MAX_INLINE, hasMessages ? VerbsRequests.MAX_INLINE : 0)
              .putInt(INIT_QP_TYPE, QPT_RC)
              // With 1, libmlx5 would copy small reads to their iova with the CPU (Linux,
              // hw/mlx5/qp.c, configure_requester_scat_cqe).
              .putInt(QueueAbi.INIT_SQ_SIG_ALL, 0);
      created = create.applyAsLong(Structs.bytes(init));
      qp = created;
      requests =
          new VerbsRequests(
              pd,
              qp,
              cq,
              shape,
              Math.min(VerbsRequests.MAX_INLINE, init.getInt(MessageAbi.INIT_MAX_INLINE)));
    } catch (Throwable e) {
      if (created != 0) {
        Ibv.ibv_destroy_qp(created);
      }
      Ibv.ibv_destroy_cq(cq);
      throw e;
    }
    pd.made();
    try {
      if (notice != null) {
        requireNonNull(events).add(cq, notice.action());
      }
      if (hasMessages) {
        // Receives may be posted from this state on.
        initialize(allRights());
      }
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
  public int port() {
    return port.number();
  }

  @Override
  public int gidIndex() {
    return port.gidIndex();
  }

  @Override
  public long maxMessage() {
    return port.maxMessage() == 0 ? UNKNOWN_MESSAGE : Math.min(MAX_MESSAGE, port.maxMessage());
  }

  @Override
  public void connect(Endpoint remote) {
    if (!hasMessages) {
      initialize(allRights());
    }
    reach(remote);
  }

  /** Drops every request, so that none runs late, and connects to itself for local requests. */
  public void resetToLoopback() {
    moveTo(QPS_RESET, MASK_STATE, Structs.of(ATTR_SIZE));
    initialize(0);
    reach(endpoint);
  }

  private int allRights() {
    return VerbsAbi.ACCESS_REMOTE_READ
        | VerbsAbi.ACCESS_REMOTE_WRITE
        | (pd.attributes().atomics() ? VerbsAbi.ACCESS_REMOTE_ATOMIC : 0);
  }

  private void initialize(int rights) {
    moveTo(
        QPS_INIT,
        MASK_INIT,
        Structs.of(ATTR_SIZE)
            .put(ATTR_PORT_NUM, (byte) port.number())
            .putShort(QueueAbi.ATTR_PKEY_INDEX, (short) path.pkeyIndex())
            .putInt(ATTR_ACCESS_FLAGS, rights));
  }

  private void reach(Endpoint remote) {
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
            .put(ATTR_MIN_RNR_TIMER, hasMessages ? RNR_TIMER_82_MILLIS : RNR_TIMER_640_MICROS)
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
            .put(ATTR_RNR_RETRY, hasMessages ? RNR_RETRY_MOST : RNR_RETRY_UNLIMITED)
            .put(ATTR_MAX_RD_ATOMIC, (byte) Math.min(maxReadsAsked, remote.maxReads())));
  }

  @Override
  public void post(WorkRequest request, @Nullable ByteBuffer bytes, int at) {
    checkOpen();
    requests.post(request, bytes, at);
  }

  @Override
  public void flush() {
    checkOpen();
    requests.flush();
  }

  @Override
  public void poll(Listener listener) {
    checkOpen();
    pd.loss().check();
    polled(requests.poll(listener));
  }

  @Override
  public void arm() {
    checkOpen();
    requests.arm();
  }

  /** Notes whether a poll gave completions, and throws if the device is lost. */
  public void polled(boolean any) {
    if (any) {
      silent = false;
    } else {
      pd.loss().check();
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
    return requests.vendorError();
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      if (events != null) {
        events.remove(cq);
      }
      Teardown.all(
          () -> pd.loss().checkFreed(Ibv.ibv_destroy_qp(qp), "ibv_destroy_qp"),
          () -> pd.freed(Ibv.ibv_destroy_cq(cq), "ibv_destroy_cq"),
          requests::close);
    }
  }

  private static long create(VerbsPd pd, byte[] init, boolean receives) {
    if (receives && Mlx5Receives.appliesTo(pd)) {
      return made(pd, Mlx5Receives.create(pd, init), "mlx5dv_create_qp");
    }
    long qp = Ibv.ibv_create_qp(pd.ibvPd(), init);
    // Nothing tells how much a device takes inline, short of its refusal.
    if (qp == 0 && receives && Native.getLastError() == LibcAbi.EINVAL) {
      Arrays.fill(
          init, MessageAbi.INIT_MAX_INLINE, MessageAbi.INIT_MAX_INLINE + Integer.BYTES, (byte) 0);
      qp = Ibv.ibv_create_qp(pd.ibvPd(), init);
    }
    return made(pd, qp, "ibv_create_qp");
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
      pd.loss().checkNow();
    }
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
