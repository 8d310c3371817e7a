// The C peers: ibv_reg_mr of whole ranges on one thread, or of pieces on several with no key joining them.
//
//   plain_register DEVICE SIZE COUNT untouched|resident small|huge THREADS RUNS
//
// Each run maps COUNT ranges afresh, and prints the milliseconds for one range.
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

enum { ALIGN = 256 << 20, MAX_THREADS = 1024 };
static struct ibv_pd *pd;
static struct ibv_mr **regions;
static char *base;
static size_t total, piece, pieces;
static atomic_size_t next;

static double now_ms(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static void *pin(void *unused) {
  int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  for (size_t i; (i = next++) < pieces;) {
    size_t left = total - i * piece;
    if (!(regions[i] = ibv_reg_mr(pd, base + i * piece, left < piece ? left : piece, access))) err(1, "ibv_reg_mr");
  }
  return unused;
}

static void *unpin(void *unused) {
  for (size_t i; (i = next++) < pieces;)
    if (ibv_dereg_mr(regions[i])) errx(1, "ibv_dereg_mr failed");
  return unused;
}

static double timed(void *(*work)(void *), int threads) {
  pthread_t others[MAX_THREADS];
  next = 0;
  double start = now_ms();
  for (int i = 1; i < threads; i++)
    if (pthread_create(&others[i], NULL, work, NULL)) errx(1, "pthread_create failed");
  work(NULL);
  for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
  return now_ms() - start;
}

int main(int argc, char **argv) {
  if (argc != 8) errx(2, "usage: DEVICE SIZE COUNT untouched|resident small|huge THREADS RUNS");
  size_t size = strtoul(argv[2], NULL, 0), count = strtoul(argv[3], NULL, 0);
  int threads = atoi(argv[6]);
  if (!size || !count || threads < 1 || threads > MAX_THREADS) errx(2, "SIZE, COUNT or THREADS is out of range");
  total = size * count;
  // Eight pieces a thread keep them all busy to the end.
  for (piece = threads == 1 ? size : ALIGN; threads > 1 && piece > 2 << 20 && total / piece < 8ul * threads;) piece /= 2;
  pieces = (total + piece - 1) / piece;
  if (!(regions = calloc(pieces, sizeof *regions))) err(1, "calloc");

  struct ibv_device **device = ibv_get_device_list(NULL);
  if (!device) err(1, "ibv_get_device_list");
  while (*device && strcmp(ibv_get_device_name(*device), argv[1])) device++;
  if (!*device) errx(1, "no device is named %s", argv[1]);
  struct ibv_context *context = ibv_open_device(*device);
  if (!context || !(pd = ibv_alloc_pd(context))) err(1, "cannot open %s", argv[1]);

  for (int run = atoi(argv[7]); run > 0; run--) {
    char *mapping = mmap(NULL, total + ALIGN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) err(1, "mmap");
    madvise(mapping, total + ALIGN, strcmp(argv[5], "huge") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    base = (char *)(((uintptr_t)mapping + ALIGN - 1) & -(uintptr_t)ALIGN);
    if (!strcmp(argv[4], "resident") && madvise(base, total, MADV_POPULATE_WRITE)) memset(base, 1, total);
    double pinning = timed(pin, threads), releasing = timed(unpin, threads);
    printf("register_ms=%.6f deregister_ms=%.6f\n", pinning / count, releasing / count);
    munmap(mapping, total + ALIGN);
  }
}
