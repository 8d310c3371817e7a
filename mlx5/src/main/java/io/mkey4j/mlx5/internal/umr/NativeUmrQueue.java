package io.mkey4j.mlx5.internal.umr;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.qp.Port;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.function.IntConsumer;

/**
 * A queue pair that is connected to itself. A bind is posted as that of a type 1 memory window, as
 * UCX posts it; libmlx5 reads only the window's rkey and type, and the region's lkey.
 */
final class NativeUmrQueue implements UmrQueue {
  private final Memory window = new Memory(UmrAbi.MW_SIZE);
  private final Memory region = new Memory(UmrAbi.MR_SIZE);
  private final QueuePair pair;

  NativeUmrQueue(Pd pd) {
    List<Port> ports = Port.active(pd);
    if (ports.isEmpty()) {
      throw new RdmaException(
          RdmaException.Reason.UNAVAILABLE, pd.deviceName() + " has no active port with a GID");
    }
    window.clear();
    region.clear();
    window.setInt(UmrAbi.MW_TYPE, UmrAbi.MW_TYPE_1);
    pair = new QueuePair(pd, ports.get(0), DEPTH);
    try {
      pair.resetToLoopback();
    } catch (Throwable e) {
      Teardown.undo(e, pair::close);
      throw e;
    }
  }

  @Override
  public void postBind(
      int key, int child, long address, long length, Access access, boolean zeroBased) {
    window.setInt(UmrAbi.MW_RKEY, key);
    region.setInt(VerbsAbi.MR_LKEY, child);
    pair.post(
        Structs.of(QueueAbi.WR_SIZE)
            .putInt(QueueAbi.WR_OPCODE, UmrAbi.WR_BIND_MW)
            .putLong(UmrAbi.WR_WINDOW, Pointer.nativeValue(window))
            .putInt(UmrAbi.WR_NEW_KEY, key)
            .putLong(UmrAbi.WR_REGION, Pointer.nativeValue(region))
            .putLong(UmrAbi.WR_ADDRESS, address)
            .putLong(UmrAbi.WR_LENGTH, length)
            .putInt(
                UmrAbi.WR_RIGHTS,
                access.verbsFlags() | (zeroBased ? UmrAbi.ACCESS_ZERO_BASED : 0)));
  }

  @Override
  public void postInvalidate(int key) {
    pair.post(
        Structs.of(QueueAbi.WR_SIZE)
            .putInt(QueueAbi.WR_OPCODE, UmrAbi.WR_LOCAL_INV)
            .putInt(UmrAbi.WR_OLD_KEY, key));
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
    pair.close();
    window.close();
    region.close();
  }
}
