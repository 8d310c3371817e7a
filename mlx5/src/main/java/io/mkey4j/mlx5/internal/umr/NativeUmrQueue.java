package io.mkey4j.mlx5.internal.umr;

import static io.mkey4j.mlx5.internal.umr.RawQueueAbi.*;

import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;
import com.sun.jna.Pointer;
import io.mkey4j.mlx5.internal.devx.Mlx5dv;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.PreparedCall;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.qp.Port;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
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

  NativeUmrQueue(VerbsPd pd, Port port) {
    // First, because libmlx5 has another wr_complete until the queue pair is ready to send.
    pair = LoopbackPairs.open(pd, pd.ibvPd(), port);
    try {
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
    pair.poll(statuses::accept);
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

  private static boolean hasLongMutex() {
    return Platform.ARCH.equals("aarch64")
        && Library.lookUp(NativeLibrary.getProcess(), "gnu_get_libc_version").isPresent();
  }
}
