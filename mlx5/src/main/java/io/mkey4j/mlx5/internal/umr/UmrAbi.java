package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants of the work requests that libmlx5 turns into UMR requests. */
@InC.Headers({"infiniband/verbs.h"})
public final class UmrAbi {
  @InC("offsetof(struct ibv_send_wr, bind_mw.mw)")
  public static final int WR_WINDOW = 80;

  @InC("offsetof(struct ibv_send_wr, bind_mw.rkey)")
  public static final int WR_NEW_KEY = 88;

  @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.mr)")
  public static final int WR_REGION = 96;

  @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.addr)")
  public static final int WR_ADDRESS = 104;

  @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.length)")
  public static final int WR_LENGTH = 112;

  @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.mw_access_flags)")
  public static final int WR_RIGHTS = 120;

  @InC("offsetof(struct ibv_send_wr, invalidate_rkey)")
  public static final int WR_OLD_KEY = 36;

  @InC("sizeof(struct ibv_mw)")
  public static final int MW_SIZE = 32;

  @InC("offsetof(struct ibv_mw, rkey)")
  public static final int MW_RKEY = 16;

  @InC("offsetof(struct ibv_mw, type)")
  public static final int MW_TYPE = 24;

  @InC("sizeof(struct ibv_mr)")
  public static final int MR_SIZE = 48;

  @InC("IBV_MW_TYPE_1")
  public static final int MW_TYPE_1 = 1;

  @InC("IBV_WR_LOCAL_INV")
  public static final int WR_LOCAL_INV = 7;

  @InC("IBV_WR_BIND_MW")
  public static final int WR_BIND_MW = 8;

  @InC("IBV_ACCESS_ZERO_BASED")
  public static final int ACCESS_ZERO_BASED = 32;

  private UmrAbi() {}
}
