package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants of the rings that libmlx5 shows, and of a thread domain. */
@InC.Headers({"infiniband/mlx5dv.h"})
final class RingAbi {
  @InC("offsetof(struct verbs_context, context) - offsetof(struct verbs_context, alloc_td)")
  static final int BEFORE_CONTEXT_ALLOC_TD = 192;

  @InC("offsetof(struct verbs_context, context) - offsetof(struct verbs_context, dealloc_td)")
  static final int BEFORE_CONTEXT_DEALLOC_TD = 200;

  @InC(
      "offsetof(struct verbs_context, context) - offsetof(struct verbs_context,"
          + " alloc_parent_domain)")
  static final int BEFORE_CONTEXT_ALLOC_PARENT = 208;

  @InC("sizeof(struct ibv_parent_domain_init_attr)")
  static final int PARENT_SIZE = 48;

  @InC("offsetof(struct ibv_parent_domain_init_attr, pd)")
  static final int PARENT_PD = 0;

  @InC("offsetof(struct ibv_parent_domain_init_attr, td)")
  static final int PARENT_TD = 8;

  @InC("sizeof(struct ibv_td_init_attr)")
  static final int TD_SIZE = 4;

  @InC("offsetof(struct ibv_qp, send_cq)")
  static final int IBV_QP_SEND_CQ = 24;

  @InC("MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ")
  static final int OBJ_QP_AND_CQ = 3;

  @InC("offsetof(struct mlx5dv_obj, qp.in)")
  static final int OBJ_QP_IN = 0;

  @InC("offsetof(struct mlx5dv_obj, qp.out)")
  static final int OBJ_QP_OUT = 8;

  @InC("offsetof(struct mlx5dv_obj, cq.in)")
  static final int OBJ_CQ_IN = 16;

  @InC("offsetof(struct mlx5dv_obj, cq.out)")
  static final int OBJ_CQ_OUT = 24;

  @InC("sizeof(struct mlx5dv_qp)")
  static final int QP_SIZE = 96;

  @InC("offsetof(struct mlx5dv_qp, dbrec)")
  static final int QP_RECORD = 0;

  @InC("offsetof(struct mlx5dv_qp, sq.buf)")
  static final int QP_RING = 8;

  @InC("offsetof(struct mlx5dv_qp, sq.wqe_cnt)")
  static final int QP_BLOCKS = 16;

  @InC("offsetof(struct mlx5dv_qp, sq.stride)")
  static final int QP_STRIDE = 20;

  @InC("offsetof(struct mlx5dv_qp, bf.reg)")
  static final int QP_REGISTER = 40;

  @InC("offsetof(struct mlx5dv_qp, bf.size)")
  static final int QP_REGISTER_SIZE = 48;

  @InC("sizeof(struct mlx5dv_cq)")
  static final int CQ_SIZE = 48;

  @InC("offsetof(struct mlx5dv_cq, buf)")
  static final int CQ_RING = 0;

  @InC("offsetof(struct mlx5dv_cq, dbrec)")
  static final int CQ_RECORD = 8;

  @InC("offsetof(struct mlx5dv_cq, cqe_cnt)")
  static final int CQ_ENTRIES = 16;

  @InC("offsetof(struct mlx5dv_cq, cqe_size)")
  static final int CQ_ENTRY_SIZE = 20;

  @InC("MLX5_SND_DBR * 4")
  static final int RECORD_POSTED = 4;

  @InC("sizeof(struct mlx5_cqe64)")
  static final int CQE_SIZE = 64;

  @InC("offsetof(struct mlx5_cqe64, wqe_counter)")
  static final int CQE_COUNTER = 60;

  @InC("offsetof(struct mlx5_cqe64, op_own)")
  static final int CQE_OPCODE_OWNER = 63;

  @InC("offsetof(struct mlx5_err_cqe, syndrome)")
  static final int CQE_SYNDROME = 55;

  @InC("MLX5_CQE_OWNER_MASK")
  static final int CQE_OWNER = 1;

  @InC("MLX5_CQE_REQ")
  static final int CQE_SUCCESS = 0;

  @InC("MLX5_CQE_INVALID")
  static final int CQE_INVALID = 15;

  @InC("MLX5_OPCODE_NOP")
  static final int OPCODE_NOP = 0;

  @InC("MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR")
  static final int SYNDROME_LENGTH = 1;

  @InC("MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR")
  static final int SYNDROME_MALFORMED = 2;

  @InC("MLX5_CQE_SYNDROME_LOCAL_PROT_ERR")
  static final int SYNDROME_PROTECTION = 4;

  @InC("MLX5_CQE_SYNDROME_WR_FLUSH_ERR")
  static final int SYNDROME_FLUSHED = 5;

  @InC("MLX5_CQE_SYNDROME_MW_BIND_ERR")
  static final int SYNDROME_BIND = 6;

  @InC("MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR")
  static final int SYNDROME_NO_ANSWER = 21;

  private RingAbi() {}
}
