package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants of the attributes that {@code mlx5dv_create_qp} takes. */
@InC.Headers({"infiniband/mlx5dv.h"})
public final class ExtendedQueueAbi {
  @InC("sizeof(struct ibv_qp_init_attr_ex)")
  public static final int INIT_SIZE = 136;

  @InC("offsetof(struct ibv_qp_init_attr_ex, comp_mask)")
  public static final int INIT_MASK = 60;

  @InC("offsetof(struct ibv_qp_init_attr_ex, pd)")
  public static final int INIT_PD = 64;

  @InC("IBV_QP_INIT_ATTR_PD")
  public static final int HAS_PD = 1;

  @InC("sizeof(struct mlx5dv_qp_init_attr)")
  public static final int DV_INIT_SIZE = 40;

  @InC("offsetof(struct mlx5dv_qp_init_attr, comp_mask)")
  public static final int DV_INIT_MASK = 0;

  @InC("offsetof(struct mlx5dv_qp_init_attr, create_flags)")
  public static final int DV_INIT_FLAGS = 8;

  @InC("MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS")
  public static final int DV_HAS_FLAGS = 1;

  @InC("MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE")
  public static final int DV_NO_SCATTER = 8;

  private ExtendedQueueAbi() {}
}
