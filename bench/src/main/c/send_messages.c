// Messages of 64 bytes through libmlx5, inline, in batches of 64 of which two are in flight. Prints the nanoseconds for each.
// MessageBenchmark is our twin.
//
//   send_messages DEVICE
#include "loopback.h"

enum { LENGTH = 64, BATCH = 64, DEPTH = 2 * BATCH, BATCHES = 2000 };

static void post(struct ibv_mr *mr) {
  struct ibv_sge from = {(uintptr_t)mr->addr, LENGTH, mr->lkey}, to[BATCH];
  struct ibv_send_wr sends[BATCH], *bad_send;
  struct ibv_recv_wr receives[BATCH], *bad_receive;
  for (int i = 0; i < BATCH; i++) {
    int last = i == BATCH - 1;
    to[i] = (struct ibv_sge){from.addr + (i + 1) * LENGTH, LENGTH, mr->lkey};
    receives[i] = (struct ibv_recv_wr){.next = last ? NULL : &receives[i + 1], .sg_list = &to[i], .num_sge = 1};
    sends[i] = (struct ibv_send_wr){.next = last ? NULL : &sends[i + 1], .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_INLINE | (last ? IBV_SEND_SIGNALED : 0)};
  }
  if (ibv_post_recv(qp, receives, &bad_receive) || ibv_post_send(qp, sends, &bad_send)) errx(1, "posting failed");
}

int main(int argc, char **argv) {
  if (argc != 2) errx(2, "usage: DEVICE");
  struct ibv_context *context = open_device(argv[1]);
  struct ibv_pd *pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
  cq = made(ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0), "ibv_create_cq");
  struct ibv_qp_init_attr shape = {.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {DEPTH, DEPTH, 1, 1, LENGTH}};
  qp = made(ibv_create_qp(pd, &shape), "ibv_create_qp");
  connect_to_itself(context);
  size_t size = (BATCH + 1) * LENGTH;
  struct ibv_mr *mr = made(ibv_reg_mr(pd, made(calloc(1, size), "calloc"), size, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");

  double begin = 0;
  int outstanding = BATCH + 1;
  post(mr);
  for (int round = -BATCHES / 10; round < BATCHES; round++) {
    if (!round) begin = now_ns();
    post(mr);
    for (outstanding += BATCH + 1; outstanding > BATCH + 1;) {
      struct ibv_wc completions[BATCH];
      int count = ibv_poll_cq(cq, BATCH, completions);
      if (count < 0) errx(1, "ibv_poll_cq failed");
      for (int i = 0; i < count; i++)
        if (completions[i].status) errx(1, "a request failed");
      outstanding -= count;
    }
  }
  printf("%.1f\n", (now_ns() - begin) / BATCHES / BATCH);
}
