// The test hooks that need nothing of a vendor's header. Each library has its own copy.
#include <string.h>

#include "core.h"

long gpu_standin_count(const char *name) {
  static const char *const names[COUNTERS] = {
      "allocations", "mappings", "opens", "closes", "dmabuf_exports", "exported_bytes", "flag_changes", "flushes",
      "async_copies", "calls", "contexts", "violations"};
  LOCK;
  for (struct block *block = NULL; (block = core_next(VENDOR, block));) core_check_driver_fd(block);
  for (int i = 0; i < COUNTERS; i++)
    if (!strcmp(name, names[i])) return STATE.count[i];
  return -1;
}

int gpu_standin_set(const char *name, long value) {
  static const char *const names[OPTIONS] = {
      "no_dmabuf", "bar1_bytes", "context_busy", "write_ordering", "no_flush", "dmabuf_ipc", "keeps_import_fd", "no_compression"};
  for (int i = 0; i < OPTIONS; i++) {
    if (strcmp(name, names[i])) continue;
    STATE.option[i] = value;
    return 0;
  }
  return -1;
}

// Only HIP's current device is shared between libraries.
#ifndef OWN_CURRENT
long gpu_standin_current(void) { return VENDOR == HIP ? core_hip_device : 0; }

void gpu_standin_make_current(int device) {
  if (VENDOR == HIP) core_hip_device = is_device(device) ? device : 0;
}
#endif
