package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants for ports, queue pairs and work requests. */
@InC.Headers({"infiniband/verbs.h"})
public final class QueueAbi {
  @InC("offsetof(struct ibv_context, ops.poll_cq)")
  public static final int CONTEXT_POLL_CQ = 96;

  @InC("offsetof(struct ibv_context, ops.post_send)")
  public static final int CONTEXT_POST_SEND = 208;

  @InC("offsetof(struct ibv_port_attr, active_mtu)")
  public static final int PORT_ACTIVE_MTU = 8;

  @InC("offsetof(struct ibv_port_attr, gid_tbl_len)")
  public static final int PORT_GID_TBL_LEN = 12;

  @InC("offsetof(struct ibv_port_attr, lid)")
  public static final int PORT_LID = 34;

  @InC("offsetof(struct ibv_port_attr, link_layer)")
  public static final int PORT_LINK_LAYER = 46;

  @InC("sizeof(union ibv_gid)")
  public static final int GID_SIZE = 16;

  @InC("sizeof(struct ibv_qp_init_attr)")
  public static final int INIT_SIZE = 64;

  @InC("offsetof(struct ibv_qp_init_attr, send_cq)")
  public static final int INIT_SEND_CQ = 8;

  @InC("offsetof(struct ibv_qp_init_attr, recv_cq)")
  public static final int INIT_RECV_CQ = 16;

  @InC("offsetof(struct ibv_qp_init_attr, cap.max_send_wr)")
  public static final int INIT_MAX_SEND_WR = 32;

  @InC("offsetof(struct ibv_qp_init_attr, cap.max_recv_wr)")
  public static final int INIT_MAX_RECV_WR = 36;

  @InC("offsetof(struct ibv_qp_init_attr, cap.max_send_sge)")
  public static final int INIT_MAX_SEND_SGE = 40;

  @InC("offsetof(struct ibv_qp_init_attr, cap.max_recv_sge)")
  public static final int INIT_MAX_RECV_SGE = 44;

  @InC("offsetof(struct ibv_qp_init_attr, sq_sig_all)")
  public static final int INIT_SQ_SIG_ALL = 56;

  @InC("offsetof(struct ibv_qp_init_attr, qp_type)")
  public static final int INIT_QP_TYPE = 52;

  @InC("offsetof(struct ibv_qp, qp_num)")
  public static final int QP_NUM = 52;

  @InC("sizeof(struct ibv_qp_attr)")
  public static final int ATTR_SIZE = 144;

  @InC("offsetof(struct ibv_qp_attr, qp_state)")
  public static final int ATTR_QP_STATE = 0;

  @InC("offsetof(struct ibv_qp_attr, path_mtu)")
  public static final int ATTR_PATH_MTU = 8;

  @InC("offsetof(struct ibv_qp_attr, dest_qp_num)")
  public static final int ATTR_DEST_QP_NUM = 28;

  @InC("offsetof(struct ibv_qp_attr, qp_access_flags)")
  public static final int ATTR_ACCESS_FLAGS = 32;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.grh.dgid)")
  public static final int ATTR_DGID = 56;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.grh.sgid_index)")
  public static final int ATTR_SGID_INDEX = 76;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.grh.hop_limit)")
  public static final int ATTR_HOP_LIMIT = 77;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.dlid)")
  public static final int ATTR_DLID = 80;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.is_global)")
  public static final int ATTR_IS_GLOBAL = 85;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.port_num)")
  public static final int ATTR_AH_PORT_NUM = 86;

  @InC("offsetof(struct ibv_qp_attr, max_rd_atomic)")
  public static final int ATTR_MAX_RD_ATOMIC = 126;

  @InC("offsetof(struct ibv_qp_attr, max_dest_rd_atomic)")
  public static final int ATTR_MAX_DEST_RD_ATOMIC = 127;

  @InC("offsetof(struct ibv_qp_attr, min_rnr_timer)")
  public static final int ATTR_MIN_RNR_TIMER = 128;

  @InC("offsetof(struct ibv_qp_attr, port_num)")
  public static final int ATTR_PORT_NUM = 129;

  @InC("offsetof(struct ibv_qp_attr, timeout)")
  public static final int ATTR_TIMEOUT = 130;

  @InC("offsetof(struct ibv_qp_attr, retry_cnt)")
  public static final int ATTR_RETRY_CNT = 131;

  @InC("offsetof(struct ibv_qp_attr, rnr_retry)")
  public static final int ATTR_RNR_RETRY = 132;

  @InC("sizeof(struct ibv_send_wr)")
  public static final int WR_SIZE = 128;

  @InC("offsetof(struct ibv_send_wr, sg_list)")
  public static final int WR_SG_LIST = 16;

  @InC("offsetof(struct ibv_send_wr, num_sge)")
  public static final int WR_NUM_SGE = 24;

  @InC("offsetof(struct ibv_send_wr, opcode)")
  public static final int WR_OPCODE = 28;

  @InC("offsetof(struct ibv_send_wr, send_flags)")
  public static final int WR_SEND_FLAGS = 32;

  @InC("offsetof(struct ibv_send_wr, wr.rdma.remote_addr)")
  public static final int WR_RDMA_ADDR = 40;

  @InC("offsetof(struct ibv_send_wr, wr.rdma.rkey)")
  public static final int WR_RDMA_RKEY = 48;

  @InC("offsetof(struct ibv_send_wr, wr.atomic.remote_addr)")
  public static final int WR_ATOMIC_ADDR = 40;

  @InC("offsetof(struct ibv_send_wr, wr.atomic.compare_add)")
  public static final int WR_ATOMIC_COMPARE_ADD = 48;

  @InC("offsetof(struct ibv_send_wr, wr.atomic.swap)")
  public static final int WR_ATOMIC_SWAP = 56;

  @InC("offsetof(struct ibv_send_wr, wr.atomic.rkey)")
  public static final int WR_ATOMIC_RKEY = 64;

  @InC("sizeof(struct ibv_wc)")
  public static final int WC_SIZE = 48;

  @InC("offsetof(struct ibv_wc, status)")
  public static final int WC_STATUS = 8;

  @InC("IBV_LINK_LAYER_ETHERNET")
  public static final int LINK_LAYER_ETHERNET = 2;

  @InC("IBV_QPT_RC")
  public static final int QPT_RC = 2;

  @InC("IBV_QPS_INIT")
  public static final int QPS_INIT = 1;

  @InC("IBV_QPS_RTR")
  public static final int QPS_RTR = 2;

  @InC("IBV_QPS_RTS")
  public static final int QPS_RTS = 3;

  @InC("IBV_WR_RDMA_WRITE")
  public static final int WR_RDMA_WRITE = 0;

  @InC("IBV_WR_RDMA_READ")
  public static final int WR_RDMA_READ = 4;

  @InC("IBV_WR_ATOMIC_CMP_AND_SWP")
  public static final int WR_ATOMIC_CMP_AND_SWP = 5;

  @InC("IBV_WR_ATOMIC_FETCH_AND_ADD")
  public static final int WR_ATOMIC_FETCH_AND_ADD = 6;

  @InC("IBV_SEND_SIGNALED")
  public static final int SEND_SIGNALED = 2;

  @InC("IBV_WC_SUCCESS")
  public static final int WC_SUCCESS = 0;

  @InC("IBV_WC_LOC_PROT_ERR")
  public static final int WC_LOC_PROT_ERR = 4;

  @InC("IBV_WC_WR_FLUSH_ERR")
  public static final int WC_WR_FLUSH_ERR = 5;

  @InC("IBV_WC_REM_INV_REQ_ERR")
  public static final int WC_REM_INV_REQ_ERR = 9;

  @InC("IBV_WC_REM_ACCESS_ERR")
  public static final int WC_REM_ACCESS_ERR = 10;

  @InC("IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS")
  public static final int MASK_INIT = 57;

  @InC(
      "IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |"
          + " IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER")
  public static final int MASK_RTR = 0x129181;

  @InC(
      "IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |"
          + " IBV_QP_MAX_QP_RD_ATOMIC")
  public static final int MASK_RTS = 0x12e01;

  @InC("offsetof(struct ibv_port_attr, pkey_tbl_len)")
  public static final int PORT_PKEY_TBL_LEN = 32;

  @InC("offsetof(struct ibv_qp_attr, pkey_index)")
  public static final int ATTR_PKEY_INDEX = 120;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.sl)")
  public static final int ATTR_SERVICE_LEVEL = 82;

  @InC("offsetof(struct ibv_qp_attr, ah_attr.grh.traffic_class)")
  public static final int ATTR_TRAFFIC_CLASS = 78;

  @InC("offsetof(struct ibv_wc, vendor_err)")
  public static final int WC_VENDOR_ERR = 16;

  @InC("IBV_SEND_FENCE")
  public static final int SEND_FENCE = 1;

  @InC("IBV_WC_LOC_LEN_ERR")
  public static final int WC_LOC_LEN_ERR = 1;

  @InC("IBV_WC_LOC_QP_OP_ERR")
  public static final int WC_LOC_QP_OP_ERR = 2;

  @InC("IBV_WC_MW_BIND_ERR")
  public static final int WC_MW_BIND_ERR = 6;

  @InC("IBV_WC_BAD_RESP_ERR")
  public static final int WC_BAD_RESP_ERR = 7;

  @InC("IBV_WC_LOC_ACCESS_ERR")
  public static final int WC_LOC_ACCESS_ERR = 8;

  @InC("IBV_WC_REM_OP_ERR")
  public static final int WC_REM_OP_ERR = 11;

  @InC("IBV_WC_RNR_RETRY_EXC_ERR")
  public static final int WC_RNR_RETRY_EXC_ERR = 13;

  @InC("IBV_WC_REM_ABORT_ERR")
  public static final int WC_REM_ABORT_ERR = 16;

  @InC("IBV_WC_FATAL_ERR")
  public static final int WC_FATAL_ERR = 19;

  @InC("IBV_WC_RESP_TIMEOUT_ERR")
  public static final int WC_RESP_TIMEOUT_ERR = 20;

  @InC("IBV_WC_GENERAL_ERR")
  public static final int WC_GENERAL_ERR = 21;

  @InC("IBV_QPS_ERR")
  public static final int QPS_ERR = 6;

  @InC("IBV_QPS_RESET")
  public static final int QPS_RESET = 0;

  @InC("IBV_QP_STATE")
  public static final int MASK_STATE = 1;

  @InC("offsetof(struct ibv_port_attr, max_msg_sz)")
  public static final int PORT_MAX_MESSAGE = 20;

  @InC("offsetof(struct ibv_qp_attr, rq_psn)")
  public static final int ATTR_RQ_PSN = 20;

  @InC("offsetof(struct ibv_qp_attr, sq_psn)")
  public static final int ATTR_SQ_PSN = 24;

  @InC("IBV_WC_RETRY_EXC_ERR")
  public static final int WC_RETRY_EXC_ERR = 12;

  private QueueAbi() {}
}
