// A queue pair that is connected to itself, and a clock.
#include <err.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PORT = 1 };
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static double now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

static void *made(void *object, const char *call) {
  if (!object) err(1, "%s", call);
  return object;
}

static void move(struct ibv_qp_attr attr, int mask) {
  if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask)) errx(1, "ibv_modify_qp to state %d failed", attr.qp_state);
}

static void connect_to_itself(struct ibv_context *context) {
  struct ibv_port_attr port;
  struct ibv_ah_attr path = {.port_num = PORT, .is_global = 1, .grh.hop_limit = 1};
  if (ibv_query_port(context, PORT, &port) || ibv_query_gid(context, PORT, 0, &path.grh.dgid)) errx(1, "port 1 has no GID");
  path.dlid = port.lid;
  // Only a full member of a partition reaches itself.
  int index = 0;
  for (__be16 pkey; !ibv_query_pkey(context, PORT, index, &pkey) && !(be16toh(pkey) & 0x8000);) index++;
  move((struct ibv_qp_attr){.qp_state = IBV_QPS_INIT, .pkey_index = index, .port_num = PORT}, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move((struct ibv_qp_attr){.qp_state = IBV_QPS_RTR, .path_mtu = port.active_mtu, .dest_qp_num = qp->qp_num, .ah_attr = path},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move((struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 16, .retry_cnt = 6},
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

static struct ibv_context *open_device(const char *name) {
  struct ibv_device **device = made(ibv_get_device_list(NULL), "ibv_get_device_list");
  while (*device && strcmp(ibv_get_device_name(*device), name)) device++;
  if (!*device) errx(1, "there is no device %s", name);
  return made(mlx5dv_open_device(*device, &(struct mlx5dv_context_attr){.flags = MLX5DV_CONTEXT_FLAGS_DEVX}), "mlx5dv_open_device");
}
