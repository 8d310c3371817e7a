// libhsa-runtime64.so.1: the dma-buf export of either HIP flavour's memory.
#include <hsa/hsa_ext_amd.h>
#include <stdlib.h>
#include <unistd.h>

#include "core.h"

static int inits;

hsa_status_t hsa_init(void) {
  ENTER;
  inits++;
  STATE.count[CONTEXTS]++;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void) {
  ENTER;
  if (!inits) return VIOLATION(HSA_STATUS_ERROR_NOT_INITIALIZED, "more shut-downs than inits");
  inits--;
  STATE.count[CONTEXTS]--;
  return HSA_STATUS_SUCCESS;
}

// An import has the type GRAPHICS where IPC goes through dma-bufs (ROCr, libhsakmt/src/fmm.c, hsakmt_fmm_get_mem_info).
hsa_status_t hsa_amd_pointer_info(const void *pointer, hsa_amd_pointer_info_t *info, void *(*allocate)(size_t), uint32_t *count,
                                  hsa_agent_t **agents) {
  ENTER;
  if (!inits && !STATE.initialised) return HSA_STATUS_ERROR_NOT_INITIALIZED;
  if (!pointer || !info || !info->size || allocate || count || agents) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  struct block *block = core_find(HIP, (uint64_t)pointer);
  hsa_amd_pointer_type_t imported = STATE.option[DMABUF_IPC] ? HSA_EXT_POINTER_TYPE_GRAPHICS : HSA_EXT_POINTER_TYPE_IPC;
  info->type = !block ? HSA_EXT_POINTER_TYPE_UNKNOWN : block->kind == IMPORTED ? imported : HSA_EXT_POINTER_TYPE_HSA;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_portable_export_dmabuf(const void *pointer, size_t size, int *fd, uint64_t *offset) {
  ENTER;
  if (!inits && !STATE.initialised) return HSA_STATUS_ERROR_NOT_INITIALIZED;
  if (!pointer || !size || !fd || !offset) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  struct block *block = core_find(HIP, (uint64_t)pointer);
  if (!block || block->kind == MANAGED) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  if (block->kind == IMPORTED) {
    core_violation(HIP, __func__, "imported memory, on which ROCr crashes");
    abort();
  }
  uint64_t start = (uint64_t)pointer - block->base;
  if (size > whole_pages(block->size) - start) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  if (STATE.option[NO_DMABUF]) return HSA_STATUS_ERROR;
  if ((*fd = core_export(block)) < 0) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  *offset = block->lead + start;
  STATE.count[DMABUF_EXPORTS]++;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_portable_close_dmabuf(int fd) {
  ENTER;
  return close(fd) ? VIOLATION(HSA_STATUS_ERROR_RESOURCE_FREE, "not an open descriptor") : HSA_STATUS_SUCCESS;
}
