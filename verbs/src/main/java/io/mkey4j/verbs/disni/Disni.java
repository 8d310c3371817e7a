package io.mkey4j.verbs.disni;

import static java.util.Objects.requireNonNull;

import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvRecvWR;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.disni.verbs.impl.NatObject;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Rights;
import java.util.LinkedList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Lets DiSNI's queue pairs use mkey4j's keys. A range that is empty or not within its key, or a key
 * that lacks a right that the operation needs, gives {@link IllegalArgumentException}. There is
 * nothing for atomics, because DiSNI 2.1 does not post their fields.
 */
// DiSNI's own methods take LinkedList, and an application that calls these reads its module itself.
@SuppressWarnings({"JdkObsolete", "NonApiType", "exports"})
public final class Disni {
  // Fits an int, and the largest message of an mlx5 port.
  private static final long PIECE = 1L << 30;

  // DiSNI misroutes an error completion unless ids differ. These start far above an application's
  // counter.
  private static final AtomicLong IDS = new AtomicLong(1L << 62);

  private Disni() {}

  /**
   * The protection domain of a DiSNI endpoint, for {@code KeyDomain.on}. It is never freed by
   * mkey4j, and must outlive the key domain.
   *
   * @throws IllegalArgumentException if it is closed, or not from DiSNI's native provider
   */
  public static ProtectionDomain borrow(IbvPd pd) {
    if (pd == null) {
      throw new NullPointerException(
          "DiSNI's protection domain is null: an endpoint has one only once it is connected or"
              + " accepted");
    }
    if (!pd.isOpen()) {
      throw new IllegalArgumentException("DiSNI's protection domain is closed");
    }
    if (!(pd instanceof NatObject nativePd)) {
      throw new IllegalArgumentException(
          pd.getClass().getName()
              + " is not from DiSNI's native provider, so it has no struct ibv_pd");
    }
    return ProtectionDomain.borrow(nativePd.getObjId());
  }

  /**
   * Points {@code sge} at part of a key, and returns it.
   *
   * @throws IllegalArgumentException if the length does not fit an {@code int}
   */
  public static IbvSge fill(IbvSge sge, MemoryKey key, long offset, long length) {
    requireNonNull(sge, "sge");
    requireNonNull(key, "key");
    Ranges.checkPart(offset, length, key.length());
    if (length > Integer.MAX_VALUE) {
      throw new IllegalArgumentException(
          length
              + " bytes do not fit the int of an IbvSge: Disni.sges, reads and writes split them");
    }
    sge.setLkey(key.lkey());
    sge.setAddr(key.iova() + offset);
    sge.setLength((int) length);
    return sge;
  }

  /** Entries of at most 1 GiB each that cover part of a key. DiSNI posts four in one request. */
  public static LinkedList<IbvSge> sges(MemoryKey key, long offset, long length) {
    requireNonNull(key, "key");
    Ranges.checkPart(offset, length, key.length());
    LinkedList<IbvSge> sges = new LinkedList<>();
    for (long done = 0; done < length; done += PIECE) {
      sges.add(fill(new IbvSge(), key, offset + done, Math.min(length - done, PIECE)));
    }
    return sges;
  }

  /**
   * Points an RDMA read or write at {@code offset} of a peer's key, and returns it. Set its opcode
   * and its entries first, because they decide which right and how many bytes it needs.
   */
  public static IbvSendWR fill(IbvSendWR request, RemoteKey key, long offset) {
    requireNonNull(request, "request");
    requireNonNull(key, "key");
    Access needed =
        switch (request.getOpcode()) {
          case IbvSendWR.IBV_WR_RDMA_READ -> Access.REMOTE_READ;
          case IbvSendWR.IBV_WR_RDMA_WRITE, IbvSendWR.IBV_WR_RDMA_WRITE_WITH_IMM ->
              Access.REMOTE_WRITE;
          default ->
              throw new IllegalArgumentException(
                  "opcode " + request.getOpcode() + " is neither an RDMA read nor an RDMA write");
        };
    Rights.check("the peer's key", key.access(), needed);
    long length = 0;
    for (IbvSge sge : request.getSg_list()) {
      Ranges.checkLength(sge.getLength());
      length += sge.getLength();
    }
    request.getRdma().setRemote_addr(key.slice(offset, length).iova());
    request.getRdma().setRkey(key.rkey());
    // Adding to getSg_list() leaves this at 0.
    request.setNum_sge(request.getSg_list().size());
    return request;
  }

  /**
   * Requests that read all of {@code source} into {@code target} from {@code offset} on. Each moves
   * at most 1 GiB, has a {@code wr_id} that no other request from here has, and only the last is
   * signalled.
   */
  public static LinkedList<IbvSendWR> reads(RemoteKey source, MemoryKey target, long offset) {
    requireNonNull(source, "source");
    requireNonNull(target, "target");
    Rights.check("the local key", target.access(), Access.LOCAL_WRITE);
    return requests(IbvSendWR.IBV_WR_RDMA_READ, target, offset, source);
  }

  /** As {@link #reads}, but they fill all of {@code target} from {@code source}'s bytes. */
  public static LinkedList<IbvSendWR> writes(MemoryKey source, long offset, RemoteKey target) {
    requireNonNull(source, "source");
    requireNonNull(target, "target");
    return requests(IbvSendWR.IBV_WR_RDMA_WRITE, source, offset, target);
  }

  /**
   * A signalled send of part of a key, of up to 1 GiB, with a {@code wr_id} of its own. It may be
   * empty.
   */
  public static IbvSendWR send(MemoryKey source, long offset, long length) {
    requireNonNull(source, "source");
    IbvSendWR request = new IbvSendWR();
    request.setWr_id(IDS.getAndIncrement());
    request.setOpcode(IbvSendWR.IBV_WR_SEND);
    request.setSend_flags(IbvSendWR.IBV_SEND_SIGNALED);
    request.setSg_list(message(source, offset, length));
    return request;
  }

  /**
   * A receive into part of a key, of up to 1 GiB, with a {@code wr_id} of its own. It may be empty.
   */
  public static IbvRecvWR receive(MemoryKey target, long offset, long length) {
    requireNonNull(target, "target");
    Rights.check("the local key", target.access(), Access.LOCAL_WRITE);
    IbvRecvWR request = new IbvRecvWR();
    request.setWr_id(IDS.getAndIncrement());
    request.setSg_list(message(target, offset, length));
    return request;
  }

  private static LinkedList<IbvSge> message(MemoryKey key, long offset, long length) {
    Ranges.checkPartOrNone(offset, length, key.length());
    if (length > PIECE) {
      throw new IllegalArgumentException("a message has at most 1 GiB, not " + length + " bytes");
    }
    return length == 0 ? new LinkedList<>() : sges(key, offset, length);
  }

  private static LinkedList<IbvSendWR> requests(
      int opcode, MemoryKey local, long offset, RemoteKey remote) {
    LinkedList<IbvSendWR> requests = new LinkedList<>();
    for (IbvSge sge : sges(local, offset, remote.length())) {
      IbvSendWR request = new IbvSendWR();
      request.setWr_id(IDS.getAndIncrement());
      request.setOpcode(opcode);
      request.setSg_list(new LinkedList<>(List.of(sge)));
      requests.add(fill(request, remote, requests.size() * PIECE));
    }
    requests.getLast().setSend_flags(IbvSendWR.IBV_SEND_SIGNALED);
    return requests;
  }
}
