// UCX's registration cache with empty callbacks, for the programs that time it.
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <ucs/memory/rcache.h>

static ucs_rcache_t *cache;

static ucs_status_t reg(void *c, ucs_rcache_t *r, void *a, ucs_rcache_region_t *g, uint16_t f) { return UCS_OK; }
static void dereg(void *c, ucs_rcache_t *r, ucs_rcache_region_t *g) {}
static void merge(void *c, ucs_rcache_t *r, void *a, ucs_rcache_region_t *g) {}
static void dump(void *c, ucs_rcache_t *r, ucs_rcache_region_t *g, char *b, size_t n) { *b = 0; }

static double now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

static ucs_rcache_region_t *get(char *address, size_t length) {
  ucs_rcache_region_t *region;
  if (ucs_rcache_get(cache, address, length, 4096, PROT_READ | PROT_WRITE, NULL, &region) != UCS_OK) abort();
  return region;
}

static void create_cache(void) {
  static ucs_rcache_ops_t ops = {.mem_reg = reg, .mem_dereg = dereg, .merge = merge, .dump_region = dump};
  ucs_rcache_params_t params = {.region_struct_size = sizeof(ucs_rcache_region_t),
      .ops = &ops, .flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
      .max_regions = -1UL, .max_size = -1UL, .max_unreleased = -1UL};
  if (ucs_rcache_create(&params, "bench", NULL, &cache) != UCS_OK) errx(1, "ucs_rcache_create failed");
}
