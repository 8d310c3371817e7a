// The two ports, what Linux checks of a queue pair's path, and whether a packet on that path arrives.
// Port 1 is InfiniBand and port 2 is RoCE. Their tables are the files that `run` writes, which rdma-core reads too.
#include "standin.h"
#include <arpa/inet.h>

enum { IB_PORT = 1, ROCE_PORT, LID = 7, PKEYS = 3, ROCE_GIDS = 8, MTU_4096 = 5, MTU_1024 = 3, MAX_READS = 16, FULL_MEMBER = 0x8000 };
enum {  // ibv_qp_attr_mask
  STATE = 1, CUR_STATE = 1 << 1, RIGHTS = 1 << 3, PKEY = 1 << 4, PORT = 1 << 5, AV = 1 << 7, MTU = 1 << 8, TIMEOUT = 1 << 9, RETRIES = 1 << 10,
  RNR_RETRIES = 1 << 11, RQ_PSN = 1 << 12, READS_ASKED = 1 << 13, RNR_TIMER = 1 << 15, SQ_PSN = 1 << 16, READS_ANSWERED = 1 << 17, PEER = 1 << 20
};

static bool is_port(unsigned port) { return port == IB_PORT || port == ROCE_PORT; }

static bool read_table(unsigned port, const char *table, unsigned index, char text[static 64]) {
  char path[512];
  snprintf(path, sizeof path, "%s/class/infiniband/mlx5_0/ports/%u/%s/%u", getenv("SYSFS_PATH"), port, table, index);
  FILE *file = fopen(path, "re");
  bool found = file && fscanf(file, "%63s", text) == 1;
  if (file) fclose(file);
  return found;
}

static bool gid_at(unsigned port, unsigned index, uint8_t gid[static 16]) {
  char text[64];
  return read_table(port, "gids", index, text) && inet_pton(AF_INET6, text, gid) == 1 && big_endian(gid + 8, 8);
}

int port_query(unsigned port, struct ib_uverbs_query_port_resp *answer) {
  if (!is_port(port)) return EINVAL;
  bool ib = port == IB_PORT, down = setting[PORT_DOWN];
  *answer = (struct ib_uverbs_query_port_resp){  // 4x EDR
      .link_layer = port, .state = down ? 1 : 4, .phys_state = down ? 2 : 5, .max_mtu = MTU_4096, .active_mtu = ib ? MTU_4096 : MTU_1024,
      .active_width = 2, .active_speed = 32, .lid = ib ? LID : 0, .sm_lid = ib, .max_vl_num = 1, .max_msg_sz = setting[MAX_MESSAGE],
      .gid_tbl_len = setting[NO_GIDS] ? 0 : ib ? 1 : ROCE_GIDS, .pkey_tbl_len = ib ? PKEYS : 1};
  return 0;
}

// What a reliable connection must and may set on its way up: core/verbs.c, qp_state_table. Alternate paths are not modelled.
static bool mask_fits(unsigned from, unsigned to, uint32_t mask) {
  static const uint32_t required[] = {PKEY | PORT | RIGHTS, AV | MTU | PEER | RQ_PSN | READS_ANSWERED | RNR_TIMER,
                                      TIMEOUT | RETRIES | RNR_RETRIES | SQ_PSN | READS_ASKED};
  static const uint32_t optional[] = {0, RIGHTS | PKEY, CUR_STATE | RIGHTS | RNR_TIMER};
  return to != from + 1 || from > 2 || ((mask & required[from]) == required[from] && !(mask & ~(STATE | required[from] | optional[from])));
}

// core/uverbs_cmd.c, modify_qp; core/verbs.c, rdma_check_ah_attr and rdma_fill_sgid_attr.
static int set_destination(struct path *path, const struct ib_uverbs_qp_dest *to) {
  if (to->port_num != path->port || (path->port == ROCE_PORT && !to->is_global)) return EINVAL;
  if (to->is_global && !gid_at(path->port, to->sgid_index, path->source)) return ENODATA;
  // core/addr.c, rdma_addr_find_l2_eth_by_grh: the neighbour did not answer in time.
  if (path->port == ROCE_PORT && setting[NO_NEIGHBOUR]) {
    setting[NO_NEIGHBOUR]--;
    return ETIMEDOUT;
  }
  path->to = *to;
  return 0;
}

int path_modify(struct path *path, unsigned from, unsigned to, const struct ib_uverbs_modify_qp *change) {
  uint32_t mask = change->attr_mask;
  struct path next = *path;
  char text[64];
  if (!mask_fits(from, to, mask) || (mask & PORT && !is_port(next.port = change->port_num))) return EINVAL;
  // hw/mlx5/qp.c, mlx5_ib_modify_qp and __mlx5_ib_modify_qp.
  if (mask & PKEY && !(read_table(next.port, "pkeys", change->pkey_index, text) && sscanf(text, "%hx", &next.pkey) == 1)) return EINVAL;
  if (mask & MTU && (change->path_mtu < 1 || change->path_mtu > MTU_4096)) return EINVAL;
  if ((mask & READS_ASKED && change->max_rd_atomic > MAX_READS) || (mask & READS_ANSWERED && change->max_dest_rd_atomic > MAX_READS)) return EINVAL;
  int error = mask & AV ? set_destination(&next, &change->dest) : 0;
  if (error) return error;
  if (mask & MTU) next.mtu = change->path_mtu;
  if (mask & TIMEOUT) next.timeout = change->timeout;
  if (mask & RNR_RETRIES) next.rnr_retries = change->rnr_retry;
  if (mask & RNR_TIMER) next.rnr_timer = change->min_rnr_timer;
  if (mask & RETRIES) next.retries = change->retry_cnt;
  // The driver keeps the bits that fit its fields, and reports nothing.
  if (next.to.sl > 15 || next.timeout > 31 || next.retries > 7) tally(&warnings), say("warning: a service level, timeout or retry count is cut short");
  *path = next;
  return 0;
}

bool path_reaches(const struct path *from, const struct path *to) {
  bool addressed = from->port == to->port && (from->port == ROCE_PORT || from->to.dlid == LID) &&
                   (!from->to.is_global || !memcmp(from->to.dgid, to->source, sizeof to->source));
  // Two limited members of a partition cannot talk.
  bool partners = !((from->pkey ^ to->pkey) & ~FULL_MEMBER) && (from->pkey | to->pkey) & FULL_MEMBER;
  return addressed && partners && from->mtu <= (from->port == IB_PORT ? MTU_4096 : MTU_1024);
}
