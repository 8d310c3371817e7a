package io.mkey4j.mlx5.internal.umr;

import com.sun.jna.Native;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;

/**
 * A PD whose queue pairs have a doorbell register of their own. libmlx5 shares the others among
 * queue pairs, under a lock that we cannot take (providers/mlx5/verbs.c, mlx5_get_qp_uar).
 */
final class ThreadDomain {
  private final VerbsPd pd;
  private final long context;
  private final long domain;
  private final long parent;

  ThreadDomain(VerbsPd pd) {
    this.pd = pd;
    context = pd.ibvContext();
    domain = make(RingAbi.BEFORE_CONTEXT_ALLOC_TD, Structs.of(RingAbi.TD_SIZE), "ibv_alloc_td");
    pd.made();
    try {
      parent =
          make(
              RingAbi.BEFORE_CONTEXT_ALLOC_PARENT,
              Structs.of(RingAbi.PARENT_SIZE)
                  .putLong(RingAbi.PARENT_PD, pd.ibvPd())
                  .putLong(RingAbi.PARENT_TD, domain),
              "ibv_alloc_parent_domain");
    } catch (Throwable e) {
      Teardown.undo(e, this::freeDomain);
      throw e;
    }
  }

  /** The {@code struct ibv_pd}. The keys of the PD beneath are valid in it. */
  long ibvPd() {
    return parent;
  }

  /** Call it once, after its queue pair has gone. */
  void close() {
    Teardown.all(
        () -> pd.loss().checkFreed(Ibv.ibv_dealloc_pd(parent), "ibv_dealloc_pd"), this::freeDomain);
  }

  private long make(int operation, ByteBuffer attributes, String call) {
    long made = function(operation).invokeLong(new Object[] {context, Structs.bytes(attributes)});
    if (made == 0) {
      throw pd.loss().failure(call, Native.getLastError());
    }
    return made;
  }

  private void freeDomain() {
    pd.freed(
        function(RingAbi.BEFORE_CONTEXT_DEALLOC_TD).invokeInt(new Object[] {domain}),
        "ibv_dealloc_td");
  }

  private com.sun.jna.Function function(int beforeContext) {
    return Structs.function(Structs.pointerAt(context - beforeContext));
  }
}
