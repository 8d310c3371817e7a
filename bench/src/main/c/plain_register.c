// Baseline: ibv_reg_mr over 1 GiB of untouched base pages, with no key joining the regions.
// One thread makes one region; more threads take 256 MiB chunks from a shared queue.
// cc -O2 plain_register.c -libverbs -lpthread; ./a.out DEVICE THREADS WARMUPS RUNS -> seconds, a line a run
#define _GNU_SOURCE
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { TOTAL = 1 << 30, CHUNK = 256 << 20, MAX_THREADS = TOTAL / CHUNK };
static struct ibv_pd *pd;
static struct ibv_mr *regions[TOTAL / CHUNK];
static char *base;
static size_t piece;
static atomic_size_t next;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static void *pin(void *unused) {
  int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  for (size_t i; (i = next++) < TOTAL / piece;)
    if (!(regions[i] = ibv_reg_mr(pd, base + i * piece, piece, access))) err(1, "ibv_reg_mr");
  return unused;
}

static double run(int threads) {
  size_t mapped = (size_t)TOTAL + CHUNK;
  char *mapping = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) err(1, "mmap");
  madvise(mapping, mapped, MADV_NOHUGEPAGE);
  base = (char *)(((uintptr_t)mapping + CHUNK - 1) & -(uintptr_t)CHUNK);
  piece = threads == 1 ? TOTAL : CHUNK;
  next = 0;

  pthread_t others[MAX_THREADS];
  double start = now();
  for (int i = 1; i < threads; i++)
    if (pthread_create(&others[i], NULL, pin, NULL)) errx(1, "pthread_create failed");
  pin(NULL);
  for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
  double seconds = now() - start;

  for (size_t i = 0; i < TOTAL / piece; i++)
    if (ibv_dereg_mr(regions[i])) errx(1, "ibv_dereg_mr failed");
  munmap(mapping, mapped);
  return seconds;
}

int main(int argc, char **argv) {
  int threads = argc == 5 ? atoi(argv[2]) : 0;
  if (threads < 1 || threads > MAX_THREADS) errx(2, "usage: DEVICE THREADS(1-%d) WARMUPS RUNS", MAX_THREADS);

  struct ibv_device **device = ibv_get_device_list(NULL);
  if (!device) err(1, "ibv_get_device_list");
  while (*device && strcmp(ibv_get_device_name(*device), argv[1])) device++;
  if (!*device) errx(1, "no device is named %s", argv[1]);
  struct ibv_context *context = ibv_open_device(*device);
  if (!context || !(pd = ibv_alloc_pd(context))) err(1, "cannot open %s", argv[1]);

  for (int i = atoi(argv[3]); i > 0; i--) run(threads);
  for (int i = atoi(argv[4]); i > 0; i--) printf("%.9f\n", run(threads));
}
