package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants of a queue pair that takes work requests as bytes. */
@InC.Headers({"infiniband/mlx5dv.h"})
final class RawQueueAbi {

  @InC("offsetof(struct ibv_qp_init_attr_ex, send_ops_flags)")
  static final int INIT_OPERATIONS = 128;

  @InC("IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS")
  static final int HAS_PD_AND_OPERATIONS = 0x41;

  @InC("IBV_QP_EX_WITH_BIND_MW")
  static final int WITH_BIND = 0x100;

  @InC("offsetof(struct mlx5dv_qp_init_attr, send_ops_flags)")
  static final int DV_INIT_OPERATIONS = 32;

  @InC("MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS")
  static final int DV_HAS_OPERATIONS = 4;

  @InC("MLX5DV_QP_EX_WITH_RAW_WQE")
  static final int DV_WITH_RAW_WQE = 8;

  // A struct ibv_qp holds a mutex, of 40 bytes except in glibc on aarch64. Its char is unsigned.
  @InC("sizeof(pthread_mutex_t) - ((char) -1 > 0 ? 40 : 32)")
  static final int LONG_MUTEX_SHIFT = 8;

  @InC("offsetof(struct ibv_qp_ex, wr_start) - (sizeof(pthread_mutex_t) - 40)")
  static final int QP_START = 320;

  @InC("offsetof(struct ibv_qp_ex, wr_complete) - (sizeof(pthread_mutex_t) - 40)")
  static final int QP_COMPLETE = 328;

  @InC("offsetof(struct ibv_qp_ex, wr_abort) - (sizeof(pthread_mutex_t) - 40)")
  static final int QP_ABORT = 336;

  @InC("offsetof(struct mlx5dv_qp_ex, wr_raw_wqe)")
  static final int DV_QP_RAW_WQE = 72;

  private RawQueueAbi() {}
}
