// Exact keys from C, through libmlx5: binds a batch of 4 KiB buffers under one doorbell, waits, and invalidates them likewise.
// Prints the nanoseconds for each key. ExactKeyBenchmark is our twin.
//
//   bind_keys DEVICE BATCH
#include "loopback.h"

enum { LENGTH = 4096, KEYS = 400000, MOST = 64 };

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
  struct ibv_context *context = open_device(argv[1]);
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
