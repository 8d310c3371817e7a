// UCX's registration cache under the pattern of SendBenchmark.java. Prints the nanoseconds of one send on one thread.
//
//   rcache_send OPEN THREADS [handed]
//
// Each send takes part of one of 1,024 regions of 4 KiB to 2 MiB, and stays open for OPEN more sends. With handed,
// one thread opens them and a second closes them.
#include "rcache.h"
#include <pthread.h>
#include <stdatomic.h>

enum { REGIONS = 1024, MESSAGE = 2048, SENDS = 5000000, MAX_THREADS = 64 };
static char *start[REGIONS];
static long size[REGIONS], depth;
static _Atomic(ucs_rcache_region_t *) *handed;

static ucs_rcache_region_t *next_send(unsigned long *x) {
  *x = *x * 6364136223846793005UL + 1442695040888963407UL;
  long region = (*x >> 33) & (REGIONS - 1);
  return get(start[region] + ((*x >> 12) & (size[region] / 2 - 1)), MESSAGE);
}

static void *open_and_close(void *seed) {
  ucs_rcache_region_t **open = calloc(depth, sizeof *open);
  unsigned long x = (unsigned long)seed;
  for (long i = 0; i < SENDS; i++) {
    ucs_rcache_region_t **slot = &open[i & (depth - 1)];
    if (*slot) ucs_rcache_region_put(cache, *slot);
    *slot = next_send(&x);
  }
  return NULL;
}

static void *open_only(void *seed) {
  unsigned long x = (unsigned long)seed;
  for (long i = 0; i < SENDS; i++) {
    ucs_rcache_region_t *region = next_send(&x);
    while (atomic_load_explicit(&handed[i & (depth - 1)], memory_order_acquire)) {}
    atomic_store_explicit(&handed[i & (depth - 1)], region, memory_order_release);
  }
  return NULL;
}

static void *close_only(void *unused) {
  for (long i = 0; i < SENDS; i++) {
    ucs_rcache_region_t *region;
    while (!(region = atomic_load_explicit(&handed[i & (depth - 1)], memory_order_acquire))) {}
    atomic_store_explicit(&handed[i & (depth - 1)], NULL, memory_order_release);
    ucs_rcache_region_put(cache, region);
  }
  return NULL;
}

int main(int argc, char **argv) {
  if (argc < 3) errx(2, "usage: OPEN THREADS [handed]");
  depth = atol(argv[1]);
  long threads = atol(argv[2]);
  if (depth < 1 || (depth & (depth - 1)) || threads < 1 || threads > MAX_THREADS || (argc > 3 && threads != 2))
    errx(2, "OPEN must be a power of two, and THREADS from 1 to 64, or 2 with handed");
  if (argc > 3) handed = calloc(depth, sizeof *handed);

  create_cache();
  char *at = mmap(NULL, 512L << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (long i = 0; i < REGIONS; at += size[i++] + 4096) {
    start[i] = at;
    size[i] = 4096L << (i * 7 % 10);
    ucs_rcache_region_put(cache, get(at, size[i]));
  }

  pthread_t ids[MAX_THREADS];
  double begin = now_ns();
  for (long t = 0; t < threads; t++)
    pthread_create(&ids[t], NULL, !handed ? open_and_close : t ? close_only : open_only, (void *)(t + 1));
  for (long t = 0; t < threads; t++) pthread_join(ids[t], NULL);
  printf("%.1f\n", (now_ns() - begin) / SENDS);
}
