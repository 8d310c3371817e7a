package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants of libmlx5. */
@InC.Headers({"infiniband/mlx5dv.h"})
public final class Mlx5Abi {
  @InC("sizeof(struct mlx5dv_context_attr)")
  public static final int CONTEXT_ATTR_SIZE = 16;

  @InC("offsetof(struct mlx5dv_context_attr, flags)")
  public static final int CONTEXT_ATTR_FLAGS = 0;

  @InC("offsetof(struct mlx5dv_obj, pd.in)")
  public static final int OBJ_PD_IN = 96;

  @InC("offsetof(struct mlx5dv_obj, pd.out)")
  public static final int OBJ_PD_OUT = 104;

  @InC("sizeof(struct mlx5dv_pd)")
  public static final int PD_SIZE = 16;

  @InC("offsetof(struct mlx5dv_pd, pdn)")
  public static final int PD_PDN = 0;

  @InC("MLX5DV_CONTEXT_FLAGS_DEVX")
  public static final int CONTEXT_FLAGS_DEVX = 1;

  @InC("MLX5DV_OBJ_PD")
  public static final int OBJ_TYPE_PD = 64;

  private Mlx5Abi() {}
}
