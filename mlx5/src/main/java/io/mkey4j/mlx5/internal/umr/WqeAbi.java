package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants of a UMR work request. An offset counts from its segment. */
@InC.Headers({"infiniband/mlx5dv.h"})
final class WqeAbi {
  @InC("sizeof(struct mlx5_wqe_ctrl_seg)")
  static final int CONTROL_SIZE = 16;

  @InC("offsetof(struct mlx5_wqe_ctrl_seg, opmod_idx_opcode)")
  static final int CONTROL_OPCODE = 0;

  @InC("offsetof(struct mlx5_wqe_ctrl_seg, qpn_ds)")
  static final int CONTROL_QPN_SEGMENTS = 4;

  @InC("offsetof(struct mlx5_wqe_ctrl_seg, fm_ce_se)")
  static final int CONTROL_FLAGS = 11;

  @InC("offsetof(struct mlx5_wqe_ctrl_seg, imm)")
  static final int CONTROL_KEY = 12;

  @InC("sizeof(struct mlx5_wqe_umr_ctrl_seg)")
  static final int UMR_SIZE = 48;

  @InC("offsetof(struct mlx5_wqe_umr_ctrl_seg, flags)")
  static final int UMR_FLAGS = 0;

  @InC("offsetof(struct mlx5_wqe_umr_ctrl_seg, klm_octowords)")
  static final int UMR_ENTRIES = 4;

  @InC("offsetof(struct mlx5_wqe_umr_ctrl_seg, mkey_mask)")
  static final int UMR_MASK = 8;

  @InC("sizeof(struct mlx5_wqe_mkey_context_seg)")
  static final int KEY_SIZE = 64;

  @InC("offsetof(struct mlx5_wqe_mkey_context_seg, free)")
  static final int KEY_FREE = 0;

  @InC("offsetof(struct mlx5_wqe_mkey_context_seg, access_flags)")
  static final int KEY_RIGHTS = 2;

  @InC("offsetof(struct mlx5_wqe_mkey_context_seg, qpn_mkey)")
  static final int KEY_QPN_TAG = 4;

  @InC("offsetof(struct mlx5_wqe_mkey_context_seg, start_addr)")
  static final int KEY_START = 16;

  @InC("offsetof(struct mlx5_wqe_mkey_context_seg, len)")
  static final int KEY_LENGTH = 24;

  @InC("sizeof(struct mlx5_wqe_umr_klm_seg)")
  static final int ENTRY_SIZE = 16;

  @InC("offsetof(struct mlx5_wqe_umr_klm_seg, byte_count)")
  static final int ENTRY_BYTES = 0;

  @InC("offsetof(struct mlx5_wqe_umr_klm_seg, mkey)")
  static final int ENTRY_KEY = 4;

  @InC("offsetof(struct mlx5_wqe_umr_klm_seg, address)")
  static final int ENTRY_ADDRESS = 8;

  @InC("MLX5_SEND_WQE_BB")
  static final int BLOCK_SIZE = 64;

  @InC("MLX5_OPCODE_UMR")
  static final int OPCODE_UMR = 0x25;

  @InC("MLX5_WQE_CTRL_CQ_UPDATE")
  static final int WANTS_COMPLETION = 8;

  @InC("MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE")
  static final int SMALL_FENCE = 0x20;

  @InC("MLX5_WQE_UMR_CTRL_FLAG_INLINE")
  static final int FLAG_INLINE = 0x80;

  @InC("MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET")
  static final int FLAG_OFFSET = 0x10;

  @InC("MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN")
  static final int FLAG_CHECK_QPN = 0x8;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN")
  static final int SETS_LENGTH = 1;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR")
  static final int SETS_START = 1 << 6;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY")
  static final int SETS_TAG = 1 << 13;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN")
  static final int SETS_QPN = 1 << 14;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE")
  static final int SETS_LOCAL_WRITE = 1 << 18;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ")
  static final int SETS_REMOTE_READ = 1 << 19;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE")
  static final int SETS_REMOTE_WRITE = 1 << 20;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC")
  static final int SETS_ATOMIC = 1 << 21;

  @InC("MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE")
  static final int SETS_FREE = 1 << 29;

  @InC("MLX5_WQE_MKEY_CONTEXT_FREE")
  static final int IS_FREE = 0x40;

  @InC("MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE")
  static final int RIGHT_LOCAL_WRITE = 0x8;

  @InC("MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ")
  static final int RIGHT_REMOTE_READ = 0x10;

  @InC("MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE")
  static final int RIGHT_REMOTE_WRITE = 0x20;

  @InC("MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC")
  static final int RIGHT_ATOMIC = 0x40;

  private WqeAbi() {}
}
