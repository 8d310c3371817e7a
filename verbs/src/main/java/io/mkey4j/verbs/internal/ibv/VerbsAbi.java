package io.mkey4j.verbs.internal.ibv;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants for devices and memory regions. */
@InC.Headers({"infiniband/verbs.h"})
public final class VerbsAbi {
  @InC("offsetof(struct ibv_device, name)")
  public static final int DEVICE_NAME = 24;

  @InC("offsetof(struct ibv_device, dev_name)")
  public static final int DEVICE_DEV_NAME = 88;

  @InC("offsetof(struct ibv_device, transport_type)")
  public static final int DEVICE_TRANSPORT = 20;

  @InC("IBV_TRANSPORT_IB")
  public static final int TRANSPORT_IB = 0;

  @InC("offsetof(struct ibv_context, device)")
  public static final int CONTEXT_DEVICE = 0;

  @InC("offsetof(struct ibv_pd, context)")
  public static final int PD_CONTEXT = 0;

  @InC("offsetof(struct ibv_mr, lkey)")
  public static final int MR_LKEY = 36;

  @InC("offsetof(struct ibv_mr, rkey)")
  public static final int MR_RKEY = 40;

  @InC("sizeof(struct ibv_device_attr)")
  public static final int ATTR_SIZE = 232;

  @InC("offsetof(struct ibv_device_attr, fw_ver)")
  public static final int ATTR_FW_VER = 0;

  @InC("offsetof(struct ibv_device_attr, max_mr_size)")
  public static final int ATTR_MAX_MR_SIZE = 80;

  @InC("offsetof(struct ibv_device_attr, vendor_id)")
  public static final int ATTR_VENDOR_ID = 96;

  @InC("offsetof(struct ibv_device_attr, vendor_part_id)")
  public static final int ATTR_VENDOR_PART_ID = 100;

  @InC("offsetof(struct ibv_device_attr, max_mr)")
  public static final int ATTR_MAX_MR = 136;

  @InC("offsetof(struct ibv_device_attr, atomic_cap)")
  public static final int ATTR_ATOMIC_CAP = 164;

  @InC("offsetof(struct ibv_device_attr, phys_port_cnt)")
  public static final int ATTR_PHYS_PORT_CNT = 227;

  @InC("sizeof(struct ibv_sge)")
  public static final int SGE_SIZE = 16;

  @InC("offsetof(struct ibv_sge, addr)")
  public static final int SGE_ADDR = 0;

  @InC("offsetof(struct ibv_sge, length)")
  public static final int SGE_LENGTH = 8;

  @InC("offsetof(struct ibv_sge, lkey)")
  public static final int SGE_LKEY = 12;

  @InC("sizeof(struct ibv_port_attr)")
  public static final int PORT_SIZE = 52;

  @InC("offsetof(struct ibv_port_attr, state)")
  public static final int PORT_STATE = 0;

  @InC("IBV_PORT_ACTIVE")
  public static final int PORT_ACTIVE = 4;

  @InC("IBV_ATOMIC_NONE")
  public static final int ATOMIC_NONE = 0;

  @InC("IBV_ACCESS_LOCAL_WRITE")
  public static final int ACCESS_LOCAL_WRITE = 1;

  @InC("IBV_ACCESS_REMOTE_WRITE")
  public static final int ACCESS_REMOTE_WRITE = 2;

  @InC("IBV_ACCESS_REMOTE_READ")
  public static final int ACCESS_REMOTE_READ = 4;

  @InC("IBV_ACCESS_REMOTE_ATOMIC")
  public static final int ACCESS_REMOTE_ATOMIC = 8;

  @InC("IBV_ACCESS_ON_DEMAND")
  public static final int ACCESS_ON_DEMAND = 64;

  @InC("IBV_ACCESS_RELAXED_ORDERING")
  public static final int ACCESS_RELAXED_ORDERING = 0x100000;

  @InC("IBV_FORK_ENABLED")
  public static final int FORK_ENABLED = 1;

  @InC("offsetof(struct ibv_device_attr, max_qp_rd_atom)")
  public static final int ATTR_MAX_READS_ANSWERED = 144;

  @InC("offsetof(struct ibv_device_attr, max_qp_init_rd_atom)")
  public static final int ATTR_MAX_READS_ASKED = 156;

  private VerbsAbi() {}
}
