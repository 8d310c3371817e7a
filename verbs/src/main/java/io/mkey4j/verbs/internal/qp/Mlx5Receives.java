package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import java.nio.ByteBuffer;

/**
 * Creates mlx5 queue pairs that can receive into any key. By default the card puts a small message
 * into its completion, and libmlx5 copies that to the request's address with the CPU
 * (providers/mlx5/qp.c, mlx5_copy_to_recv_wqe). That would crash on GPU memory, or on a key at
 * another address.
 */
final class Mlx5Receives {
  private static final Library LIBRARY =
      new Library("libmlx5.so.1", "install rdma-core's mlx5 provider", () -> Mlx5Receives.class);

  private Mlx5Receives() {}

  // A C bool is one byte.
  private static native byte mlx5dv_is_supported(long device);

  private static native long mlx5dv_create_qp(
      long context, byte[] attributes, byte[] directAttributes);

  static boolean appliesTo(VerbsPd pd) {
    return LIBRARY.problem().isEmpty() && mlx5dv_is_supported(pd.device()) != 0;
  }

  /** As {@code ibv_create_qp}. The extended struct starts as the plain one. */
  static long create(VerbsPd pd, byte[] plainAttributes) {
    ByteBuffer attributes =
        Structs.of(ExtendedQueueAbi.INIT_SIZE)
            .put(0, plainAttributes)
            .putInt(ExtendedQueueAbi.INIT_MASK, ExtendedQueueAbi.HAS_PD)
            .putLong(ExtendedQueueAbi.INIT_PD, pd.ibvPd());
    ByteBuffer direct =
        Structs.of(ExtendedQueueAbi.DV_INIT_SIZE)
            .putLong(ExtendedQueueAbi.DV_INIT_MASK, ExtendedQueueAbi.DV_HAS_FLAGS)
            .putInt(ExtendedQueueAbi.DV_INIT_FLAGS, ExtendedQueueAbi.DV_NO_SCATTER);
    return mlx5dv_create_qp(pd.ibvContext(), Structs.bytes(attributes), Structs.bytes(direct));
  }
}
