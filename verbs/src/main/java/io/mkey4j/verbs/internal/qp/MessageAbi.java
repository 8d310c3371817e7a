package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants for sends, receives and completion channels. */
@InC.Headers({"infiniband/mlx5dv.h", "fcntl.h", "sys/eventfd.h"})
final class MessageAbi {
  @InC("offsetof(struct ibv_context, ops.post_recv)")
  static final int CONTEXT_POST_RECV = 216;

  @InC("offsetof(struct ibv_context, ops.req_notify_cq)")
  static final int CONTEXT_NOTIFY_CQ = 104;

  @InC("offsetof(struct ibv_comp_channel, fd)")
  static final int CHANNEL_FD = 8;

  @InC("offsetof(struct ibv_qp_init_attr, cap.max_inline_data)")
  static final int INIT_MAX_INLINE = 48;

  @InC("offsetof(struct ibv_send_wr, wr_id)")
  static final int WR_ID = 0;

  @InC("offsetof(struct ibv_send_wr, next)")
  static final int WR_NEXT = 8;

  @InC("IBV_WR_SEND")
  static final int WR_SEND = 2;

  @InC("IBV_SEND_INLINE")
  static final int SEND_INLINE = 8;

  @InC("sizeof(struct ibv_recv_wr)")
  static final int RECV_SIZE = 32;

  @InC("offsetof(struct ibv_recv_wr, wr_id)")
  static final int RECV_ID = 0;

  @InC("offsetof(struct ibv_recv_wr, next)")
  static final int RECV_NEXT = 8;

  @InC("offsetof(struct ibv_recv_wr, sg_list)")
  static final int RECV_SG_LIST = 16;

  @InC("offsetof(struct ibv_recv_wr, num_sge)")
  static final int RECV_NUM_SGE = 24;

  @InC("offsetof(struct ibv_wc, wr_id)")
  static final int WC_ID = 0;

  @InC("offsetof(struct ibv_wc, byte_len)")
  static final int WC_BYTES = 20;

  @InC("F_SETFL")
  static final int F_SETFL = 4;

  @InC("O_NONBLOCK")
  static final int O_NONBLOCK = 2048;

  @InC("EFD_CLOEXEC | EFD_NONBLOCK")
  static final int EVENTFD_FLAGS = 526336;

  private MessageAbi() {}
}
