// UCX's registration cache under the sends of SkewedBenchmark.java. Prints the nanoseconds of one.
//
//   rcache_skewed GAP
#include "rcache.h"
#include <math.h>

enum { REGIONS = 16384, SENDS = 1 << 18, OPEN = 64, PASSES = 20 };
static char *start[REGIONS], *addresses[SENDS];
static int size[REGIONS], lengths[SENDS];
static ucs_rcache_region_t *in_flight[OPEN];

static int below(int bound) {
  static unsigned long x = 1;
  x = x * 6364136223846793005UL + 1442695040888963407UL;
  return (x >> 33) % bound;
}

static void send_all(void) {
  for (int i = 0; i < SENDS; i++) {
    ucs_rcache_region_t **slot = &in_flight[i & (OPEN - 1)];
    if (*slot) ucs_rcache_region_put(cache, *slot);
    *slot = get(addresses[i], lengths[i]);
  }
}

int main(int argc, char **argv) {
  if (argc != 2) errx(2, "usage: GAP");
  create_cache();
  char *at = (char *)mmap(NULL, 512L << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) + 24;
  for (int i = 0; i < REGIONS; at += size[i++] + atoi(argv[1])) {
    start[i] = at;
    size[i] = 64 + below(256 << below(10));
    ucs_rcache_region_put(cache, get(at, size[i]));
  }
  for (int i = 0; i < SENDS; i++) {
    int region = (int)pow(REGIONS, below(1 << 30) / (double)(1 << 30)) * 7919 % REGIONS;
    int offset = below(size[region]);
    addresses[i] = start[region] + offset;
    lengths[i] = 1 + below(size[region] - offset);
  }
  send_all();
  double begin = now_ns();
  for (int pass = 0; pass < PASSES; pass++) send_all();
  printf("%.1f\n", (now_ns() - begin) / PASSES / SENDS);
}
