// Exact keys from C, through libmlx5: binds a batch of 4 KiB buffers under one doorbell, waits, and invalidates them likewise.
// Prints the nanoseconds for each key. ExactKeyBenchmark is our twin.
//
//   bind_keys DEVICE BATCH
#include <err.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LENGTH = 4096, PORT = 1, KEYS = 400000, MOST = 64 };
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
  move((struct ibv_qp_attr){.qp_state = IBV_QPS_INIT, .port_num = PORT}, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move((struct ibv_qp_attr){.qp_state = IBV_QPS_RTR, .path_mtu = port.active_mtu, .dest_qp_num = qp->qp_num, .ah_attr = path},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move((struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 16, .retry_cnt = 6},
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

static void run(struct ibv_send_wr *requests, int batch) {
  struct ibv_send_wr *bad;
  struct ibv_wc completion;
  for (int i = 0; i + 1 < batch; i++) requests[i].next = &requests[i + 1];
  requests[batch - 1].send_flags = IBV_SEND_SIGNALED;
  if (ibv_post_send(qp, requests, &bad)) errx(1, "ibv_post_send failed");
  int count;
  while (!(count = ibv_poll_cq(cq, 1, &completion))) {}
  if (count < 0 || completion.status) errx(1, "a request failed");
}

int main(int argc, char **argv) {
  int batch = argc == 3 ? atoi(argv[2]) : 0;
  if (batch < 1 || batch > MOST) errx(2, "usage: DEVICE BATCH");
  struct ibv_device **device = made(ibv_get_device_list(NULL), "ibv_get_device_list");
  while (*device && strcmp(ibv_get_device_name(*device), argv[1])) device++;
  if (!*device) errx(1, "there is no device %s", argv[1]);
  struct ibv_context *context =
      made(mlx5dv_open_device(*device, &(struct mlx5dv_context_attr){.flags = MLX5DV_CONTEXT_FLAGS_DEVX}), "mlx5dv_open_device");
  struct ibv_pd *pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
  cq = made(ibv_create_cq(context, 128, NULL, NULL, 0), "ibv_create_cq");
  struct ibv_qp_init_attr shape = {.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {128, 1, 1, 1}};
  qp = made(ibv_create_qp(pd, &shape), "ibv_create_qp");
  connect_to_itself(context);
  char *bytes = made(aligned_alloc(LENGTH, LENGTH * MOST), "aligned_alloc");
  struct ibv_mr *mr = made(ibv_reg_mr(pd, bytes, LENGTH * MOST, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
  struct ibv_mw windows[MOST];
  for (int i = 0; i < batch; i++) {
    struct mlx5dv_mkey_init_attr pooled = {.pd = pd, .create_flags = MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, .max_entries = 4};
    struct mlx5dv_mkey *key = made(mlx5dv_create_mkey(&pooled), "mlx5dv_create_mkey");
    windows[i] = (struct ibv_mw){.rkey = key->rkey, .type = IBV_MW_TYPE_1};
  }

  struct ibv_send_wr requests[MOST];
  double begin = 0;
  int rounds = KEYS / batch;
  for (int round = -rounds / 10; round < rounds; round++) {
    if (!round) begin = now_ns();
    for (int i = 0; i < batch; i++) {
      char *buffer = memset(bytes + i * LENGTH, 0, LENGTH); // as a pool must, before a peer may read it
      windows[i].rkey = ibv_inc_rkey(windows[i].rkey);
      requests[i] = (struct ibv_send_wr){.opcode = IBV_WR_BIND_MW,
          .bind_mw = {&windows[i], windows[i].rkey, {mr, (uintptr_t)buffer, LENGTH, IBV_ACCESS_REMOTE_READ}}};
    }
    run(requests, batch);
    for (int i = 0; i < batch; i++) requests[i] = (struct ibv_send_wr){.opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = windows[i].rkey};
    run(requests, batch);
  }
  printf("%.1f\n", (now_ns() - begin) / rounds / batch);
}
