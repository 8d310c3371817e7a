package io.mkey4j.mlx5.internal.umr;

import static io.mkey4j.mlx5.internal.umr.RawQueueAbi.*;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;
import com.sun.jna.Pointer;
import io.mkey4j.mlx5.internal.devx.Mlx5dv;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.PreparedCall;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.Port;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.qp.QueuePath;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Iterator;
import java.util.function.IntConsumer;

/** A queue pair that is connected to itself, and posts through {@code mlx5dv_wr_raw_wqe}. */
final class NativeUmrQueue implements UmrQueue {
  private final Memory memory = new Memory((long) DEPTH * SLOT_SIZE);
  private final ByteBuffer slots =
      Libc.view(Pointer.nativeValue(memory), DEPTH * SLOT_SIZE).order(ByteOrder.BIG_ENDIAN);
  private final QueuePair pair;
  private final PreparedCall start;
  private final PreparedCall add;
  private final PreparedCall complete;
  private final PreparedCall abort;

  /** On the first of {@link Port#forLoopback}'s GIDs that connects. */
  static UmrQueue open(VerbsPd pd) {
    Iterator<Port> ports = Port.forLoopback(pd).iterator();
    while (true) {
      try {
        return new NativeUmrQueue(pd, ports.next());
      } catch (RdmaException e) {
        if (!ports.hasNext() || e.isShortage()) {
          throw e;
        }
      }
    }
  }

  private NativeUmrQueue(VerbsPd pd, Port port) {
    pair =
        new QueuePair(
            pd,
            QueuePath.on(pd, port, PathOptions.ANY),
            DEPTH,
            attributes -> create(pd, attributes));
    try {
      // First, because libmlx5 has another wr_complete until the queue pair is ready to send.
      pair.resetToLoopback();
      long extended = Ibv.ibv_qp_to_qp_ex(pair.pointer());
      long direct = Mlx5dv.mlx5dv_qp_ex_from_ibv_qp_ex(extended);
      long calls = extended + (hasLongMutex() ? LONG_MUTEX_SHIFT : 0);
      start = new PreparedCall(Structs.pointerAt(calls + QP_START), extended);
      complete = new PreparedCall(Structs.pointerAt(calls + QP_COMPLETE), extended);
      abort = new PreparedCall(Structs.pointerAt(calls + QP_ABORT), extended);
      add = new PreparedCall(Structs.pointerAt(direct + DV_QP_RAW_WQE), direct);
    } catch (Throwable e) {
      Teardown.undo(e, pair::close);
      throw e;
    }
  }

  @Override
  public int number() {
    return pair.endpoint().number();
  }

  @Override
  public ByteBuffer slots() {
    return slots;
  }

  @Override
  public void post(int count) {
    start.call();
    try {
      for (int slot = 0; slot < count; slot++) {
        add.with(1, Pointer.nativeValue(memory) + (long) slot * SLOT_SIZE).call();
      }
    } catch (Throwable e) {
      // The start took libmlx5's lock.
      Teardown.undo(e, abort::call);
      throw e;
    }
    Ibv.check(complete.call(), "ibv_wr_complete");
  }

  @Override
  public void poll(IntConsumer statuses) {
    pair.poll(statuses);
  }

  @Override
  public void reset() {
    pair.resetToLoopback();
  }

  @Override
  public void close() {
    Teardown.all(
        pair::close, memory::close, start::close, add::close, complete::close, abort::close);
  }

  private static long create(Pd pd, byte[] plainAttributes) {
    // The extended struct starts as the plain one. Naming binds makes the slots long enough.
    ByteBuffer attributes =
        Structs.of(INIT_SIZE)
            .put(0, plainAttributes)
            .putInt(INIT_MASK, HAS_PD_AND_OPERATIONS)
            .putLong(INIT_PD, pd.ibvPd())
            .putLong(INIT_OPERATIONS, WITH_BIND);
    ByteBuffer direct =
        Structs.of(DV_INIT_SIZE)
            .putLong(DV_INIT_MASK, DV_HAS_OPERATIONS)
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

  private static boolean hasLongMutex() {
    return Platform.ARCH.equals("aarch64")
        && Library.lookUp(NativeLibrary.getProcess(), "gnu_get_libc_version").isPresent();
  }
}
