package io.mkey4j.mlx5.internal.umr;

import static io.mkey4j.mlx5.internal.umr.RawQueueAbi.*;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import io.mkey4j.mlx5.internal.devx.Mlx5dv;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.ExtendedQueueAbi;
import io.mkey4j.verbs.internal.qp.Port;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.qp.QueuePath;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.Iterator;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Opens the queue pairs of UMR requests. */
final class LoopbackPairs {
  private LoopbackPairs() {}

  /**
   * A queue on the first of {@link Port#forLoopback}'s GIDs that connects.
   *
   * @param notDirect null to post through libmlx5. Otherwise it is told why that is done after all
   */
  static UmrQueue openQueue(VerbsPd pd, @Nullable Consumer<String> notDirect) {
    Iterator<Port> ports = Port.forLoopback(pd).iterator();
    while (true) {
      try {
        Port port = ports.next();
        // Elsewhere a doorbell needs a barrier that Java lacks.
        return notDirect != null && Platform.ARCH.equals("x86-64")
            ? direct(pd, port, notDirect)
            : new NativeUmrQueue(pd, port);
      } catch (RdmaException e) {
        if (!ports.hasNext() || e.isShortage()) {
          throw e;
        }
      }
    }
  }

  /** A queue pair that is connected to itself. {@code ibvPd} is the PD's own, or lies over it. */
  static QueuePair open(VerbsPd pd, long ibvPd, Port port) {
    QueuePair pair =
        new QueuePair(
            pd,
            QueuePath.on(pd, port, PathOptions.ANY),
            UmrQueue.DEPTH,
            attributes -> create(pd, ibvPd, attributes));
    try {
      pair.resetToLoopback();
      return pair;
    } catch (Throwable e) {
      Teardown.undo(e, pair::close);
      throw e;
    }
  }

  private static UmrQueue direct(VerbsPd pd, Port port, Consumer<String> notDirect) {
    RingUmrQueue queue = null;
    try {
      queue = new RingUmrQueue(pd, port);
      queue.prove();
      return queue;
    } catch (Throwable e) {
      if (queue != null) {
        Teardown.undo(e, queue::close);
      }
      // A path that does not connect would take as long again.
      if (!(e instanceof RdmaException refusal)
          || refusal.reason() == RdmaException.Reason.TIMEOUT) {
        throw e;
      }
      UmrQueue fallback = new NativeUmrQueue(pd, port);
      notDirect.accept(String.valueOf(e.getMessage()));
      return fallback;
    }
  }

  private static long create(Pd pd, long ibvPd, byte[] plainAttributes) {
    // The extended struct starts as the plain one. Naming binds makes the slots long enough.
    ByteBuffer attributes =
        Structs.of(ExtendedQueueAbi.INIT_SIZE)
            .put(0, plainAttributes)
            .putInt(ExtendedQueueAbi.INIT_MASK, HAS_PD_AND_OPERATIONS)
            .putLong(ExtendedQueueAbi.INIT_PD, ibvPd)
            .putLong(INIT_OPERATIONS, WITH_BIND);
    ByteBuffer direct =
        Structs.of(ExtendedQueueAbi.DV_INIT_SIZE)
            .putLong(ExtendedQueueAbi.DV_INIT_MASK, DV_HAS_OPERATIONS)
            .putLong(DV_INIT_OPERATIONS, DV_WITH_RAW_WQE);
    long qp =
        Mlx5dv.mlx5dv_create_qp(pd.ibvContext(), Structs.bytes(attributes), Structs.bytes(direct));
    if (qp != 0) {
      return qp;
    }
    RdmaException failure = pd.loss().failure("mlx5dv_create_qp", Native.getLastError());
    throw failure.errno() != LibcAbi.EOPNOTSUPP
        ? failure
        : Errno.explained(
            failure,
            RdmaException.Reason.UNSUPPORTED,
            failure.getMessage()
                + "; it needs a device with queue pairs, and rdma-core 36 or later for"
                + " mlx5dv_wr_raw_wqe");
  }
}
