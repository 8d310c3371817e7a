package io.mkey4j.verbs.internal.ibv;

import io.mkey4j.verbs.internal.ffi.InC;

/**
 * Offsets and constants for on-demand paging. The extended operations lie before the {@code struct
 * ibv_context}, in every rdma-core that has {@code ibv_reg_mr_iova2}.
 */
@InC.Headers("infiniband/verbs.h")
public final class PagingAbi {
  @InC("offsetof(struct verbs_context, context) - offsetof(struct verbs_context, query_device_ex)")
  public static final int BEFORE_CONTEXT_QUERY_DEVICE_EX = 104;

  @InC("offsetof(struct verbs_context, context) - offsetof(struct verbs_context, advise_mr)")
  public static final int BEFORE_CONTEXT_ADVISE_MR = 312;

  @InC("offsetof(struct ibv_device_attr_ex, odp_caps.general_caps)")
  public static final int ATTR_GENERAL_CAPS = 240;

  @InC("offsetof(struct ibv_device_attr_ex, odp_caps.per_transport_caps.rc_odp_caps)")
  public static final int ATTR_RC_CAPS = 248;

  @InC("IBV_ODP_SUPPORT")
  public static final int SUPPORT = 1;

  @InC("IBV_ODP_SUPPORT_SEND")
  public static final int SUPPORT_SEND = 1;

  @InC("IBV_ODP_SUPPORT_RECV")
  public static final int SUPPORT_RECV = 2;

  @InC("IBV_ODP_SUPPORT_WRITE")
  public static final int SUPPORT_WRITE = 4;

  @InC("IBV_ODP_SUPPORT_READ")
  public static final int SUPPORT_READ = 8;

  @InC("IBV_ODP_SUPPORT_ATOMIC")
  public static final int SUPPORT_ATOMIC = 16;

  @InC("IBV_ADVISE_MR_ADVICE_PREFETCH")
  public static final int ADVICE_PREFETCH = 0;

  @InC("IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE")
  public static final int ADVICE_PREFETCH_WRITE = 1;

  @InC("IBV_ADVISE_MR_FLAG_FLUSH")
  public static final int ADVISE_FLUSH = 1;

  private PagingAbi() {}
}
