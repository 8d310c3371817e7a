// libcuda.so.1. cuda.h renames these functions to their _v2 symbols; the legacy symbols do not exist.
#include <cuda.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

// There are only primary contexts. One that a test made current counts as held by the application.
static struct CUctx_st {
  int retains;
  bool held;
  unsigned flags;
  struct { void *bytes; CUdeviceptr to; size_t length; } staged;
} contexts[DEVICES];

enum { MAX_DEPTH = 16 };
static __thread int stack[MAX_DEPTH], depth;
#define CURRENT (stack[depth - 1])

static bool is_alive(int device) { return contexts[device].retains || contexts[device].held; }

#define INITIALISED ENTER; if (!STATE.initialised) return CUDA_ERROR_NOT_INITIALIZED
#define WITH_DEVICE(device) INITIALISED; if (!is_device(device)) return CUDA_ERROR_INVALID_DEVICE
#define WITH_CONTEXT                             \
  INITIALISED;                                   \
  if (!depth) return CUDA_ERROR_INVALID_CONTEXT; \
  if (!is_alive(CURRENT)) return CUDA_ERROR_CONTEXT_IS_DESTROYED

// Ends the copy that cuMemcpyHtoD left under way, if there is one.
static bool land(int device) {
  void *bytes = contexts[device].staged.bytes;
  bool copied = !bytes || core_copy(CUDA, NULL, TO_DEVICE, contexts[device].staged.to, (uint64_t)bytes, contexts[device].staged.length);
  free(bytes);
  contexts[device].staged.bytes = NULL;
  return copied;
}

static CUresult valid(bool condition) { return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

CUresult cuInit(unsigned flags) {
  ENTER;
  STATE.initialised |= !flags;
  return valid(!flags);
}

CUresult cuDriverGetVersion(int *version) {
  ENTER;
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  ENTER;
#define NAME(code) case code: *name = #code; return CUDA_SUCCESS
  switch (error) {
    NAME(CUDA_SUCCESS);
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_NOT_INITIALIZED);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_ALREADY_MAPPED);
    NAME(CUDA_ERROR_INVALID_HANDLE);
    NAME(CUDA_ERROR_NOT_FOUND);
    NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
    NAME(CUDA_ERROR_NOT_SUPPORTED);
  default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceGetCount(int *count) {
  INITIALISED;
  *count = DEVICES;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  WITH_DEVICE(ordinal);
  *device = ordinal;
  return CUDA_SUCCESS;
}

// In upper case, unlike sysfs.
CUresult cuDeviceGetPCIBusId(char *text, int length, CUdevice device) {
  WITH_DEVICE(device);
  return valid(length > 0 && snprintf(text, length, "0000:%02X:00.0", pci_bus(CUDA, device)) < length);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  WITH_DEVICE(device);
  core_uuid(CUDA, device, uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  WITH_DEVICE(device);
  *bytes = DEVICE_BYTES;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  WITH_DEVICE(device);
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *value = pci_bus(CUDA, device); break;
  case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
  case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID: *value = 0; break;
  case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
    *value = STATE.option[NO_FLUSH] ? CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_MEMOPS : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
    break;
  case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING: *value = STATE.option[WRITE_ORDERING]; break;
  case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED: *value = 1; break;
  case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: *value = !STATE.option[NO_DMABUF]; break;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  WITH_DEVICE(device);
  *context = &contexts[device];
  contexts[device].retains++;
  STATE.count[CONTEXTS]++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  WITH_DEVICE(device);
  if (!contexts[device].retains) return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "more releases than retains");
  contexts[device].retains--;
  STATE.count[CONTEXTS]--;
  if (!is_alive(device)) contexts[device].flags = 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  INITIALISED;
  if (depth == MAX_DEPTH) return VIOLATION(CUDA_ERROR_INVALID_VALUE, "contexts are pushed and never popped");
  for (int device = 0; device < DEVICES; device++) {
    if (context != &contexts[device] || !is_alive(device)) continue;
    stack[depth++] = device;
    return CUDA_SUCCESS;
  }
  return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "not a retained context");
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  INITIALISED;
  if (!depth) return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "more pops than pushes");
  if (context) *context = &contexts[CURRENT];
  depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  INITIALISED;
  *context = depth ? &contexts[CURRENT] : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  WITH_CONTEXT;
  return valid(land(CURRENT) && core_drain_device(CUDA, CURRENT));
}

CUresult cuCtxGetFlags(unsigned *flags) {
  WITH_CONTEXT;
  *flags = contexts[CURRENT].flags;
  return CUDA_SUCCESS;
}

// It waits for other threads' work in the context, against which it has deadlocked (UCX pull requests 10599 and 11705).
CUresult cuCtxSetFlags(unsigned flags) {
  while (STATE.option[CONTEXT_BUSY]) usleep(1000);
  WITH_CONTEXT;
  STATE.count[FLAG_CHANGES]++;
  if (flags & ~CU_CTX_FLAGS_MASK) return CUDA_ERROR_INVALID_VALUE;
  contexts[CURRENT].flags = flags;
  return CUDA_SUCCESS;
}

static uint64_t segment_index(const struct block *block, CUdeviceptr pointer) {
  return (pointer - block->base) / block->segment;
}

static uint64_t segment_base(const struct block *block, CUdeviceptr pointer) {
  return block->base + segment_index(block, pointer) * block->segment;
}

static bool is_virtual(const struct block *block) { return block->kind == VMM || block->kind == POOLED; }

// Writes the attribute at its own width, or zeros for a foreign pointer.
static bool describe(void *out, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const struct block *b = core_find(CUDA, pointer);
#define ANSWER(name, type, value) case CU_POINTER_ATTRIBUTE_##name: *(type *)out = b ? (value) : 0; return true
  switch (attribute) {
    ANSWER(CONTEXT, CUcontext, is_virtual(b) ? NULL : &contexts[b->device]);
    ANSWER(MEMORY_TYPE, unsigned, CU_MEMORYTYPE_DEVICE);
    ANSWER(DEVICE_POINTER, CUdeviceptr, pointer);
    ANSWER(SYNC_MEMOPS, unsigned, b->sync_memops || contexts[b->device].flags & CU_CTX_SYNC_MEMOPS);
    ANSWER(BUFFER_ID, uint64_t, segment_base(b, pointer) == b->remapped_base ? b->remapped_id : b->id + segment_index(b, pointer));
    ANSWER(IS_MANAGED, unsigned, b->kind == MANAGED);
    ANSWER(DEVICE_ORDINAL, int, b->device);
    ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, unsigned, b->kind == PLAIN);
    ANSWER(RANGE_START_ADDR, CUdeviceptr, segment_base(b, pointer));
    ANSWER(RANGE_SIZE, size_t, b->segment);
    ANSWER(ALLOWED_HANDLE_TYPES, uint64_t, CU_MEM_HANDLE_TYPE_NONE);
    ANSWER(IS_GPU_DIRECT_RDMA_CAPABLE, unsigned, b->kind == PLAIN || b->kind == VMM);
    ANSWER(MEMPOOL_HANDLE, CUmemoryPool, b->kind == POOLED ? (CUmemoryPool)b : NULL);
  default: return false;
  }
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr pointer) {
  INITIALISED;
  return valid(core_find(CUDA, pointer) && describe(out, attribute, pointer));
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **outs, CUdeviceptr pointer) {
  INITIALISED;
  for (unsigned i = 0; i < count; i++)
    if (!describe(outs[i], attributes[i], pointer)) return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  WITH_CONTEXT;
  struct block *block = core_find(CUDA, pointer);
  if (!block || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
  if (is_virtual(block)) return CUDA_ERROR_NOT_SUPPORTED;
  block->sync_memops = *(const unsigned *)value;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr pointer) {
  WITH_CONTEXT;
  struct block *block = core_find(CUDA, pointer);
  if (!block) return CUDA_ERROR_NOT_FOUND;
  if (base) *base = segment_base(block, pointer);
  if (size) *size = block->segment;
  return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *pointer, size_t size, enum kind kind) {
  struct block *block = core_allocate(CUDA, kind, CURRENT, size, 1);
  if (!block) return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
  *pointer = block->base;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
  WITH_CONTEXT;
  return allocate(pointer, size, PLAIN);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t size, unsigned flags) {
  WITH_CONTEXT;
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate(pointer, size, MANAGED);
}

CUresult cuMemFree(CUdeviceptr pointer) {
  WITH_CONTEXT;
  struct block *block = core_find(CUDA, pointer);
  if (block && block->kind == VMM) return VIOLATION(CUDA_ERROR_INVALID_VALUE, "VMM memory");
  return valid(core_release(CUDA, __func__, pointer, false));
}

// From pageable memory it may return once the bytes are staged (CUDA's driver API, "API synchronization behavior").
// That is modelled where only the context's flag prevents it.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t length) {
  WITH_CONTEXT;
  if (!land(CURRENT)) return CUDA_ERROR_INVALID_VALUE;
  struct block *block = core_find(CUDA, to);
  if (block && (block->kind == VMM || block->kind == POOLED) && !(contexts[CURRENT].flags & CU_CTX_SYNC_MEMOPS) && length) {
    if (!(contexts[CURRENT].staged.bytes = malloc(length))) return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(contexts[CURRENT].staged.bytes, from, length);
    contexts[CURRENT].staged.to = to;
    contexts[CURRENT].staged.length = length;
    return CUDA_SUCCESS;
  }
  return valid(core_copy(CUDA, NULL, TO_DEVICE, to, (uint64_t)from, length));
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t length) {
  WITH_CONTEXT;
  return valid(land(CURRENT) && core_copy(CUDA, NULL, TO_HOST, (uint64_t)to, from, length));
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t length) {
  WITH_CONTEXT;
  return valid(land(CURRENT) && core_copy(CUDA, NULL, ON_DEVICE, to, from, length));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  WITH_CONTEXT;
  if (flags & ~CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  *stream = (CUstream)core_create(CUDA, STREAM, CURRENT);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  INITIALISED;
  struct object *queue = core_object(CUDA, STREAM, stream);
  if (queue && !is_alive(queue->device)) return VIOLATION(CUDA_ERROR_CONTEXT_IS_DESTROYED, "its context was released");
  return core_destroy(CUDA, __func__, STREAM, stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

// The null stream has no queue: its copies happen at once, but for one that is staged.
#define WITH_STREAM                                         \
  WITH_CONTEXT;                                             \
  struct object *queue = core_object(CUDA, STREAM, stream); \
  if (stream && (!queue || queue->device != CURRENT))       \
  return VIOLATION(CUDA_ERROR_INVALID_HANDLE, "not a stream of the current context")

CUresult cuStreamSynchronize(CUstream stream) {
  WITH_STREAM;
  return valid(queue ? core_drain(queue) : land(CURRENT));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t length, CUstream stream) {
  WITH_STREAM;
  return valid(core_copy(CUDA, queue, TO_DEVICE, to, (uint64_t)from, length));
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t length, CUstream stream) {
  WITH_STREAM;
  return valid(core_copy(CUDA, queue, TO_HOST, (uint64_t)to, from, length));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer) {
  WITH_CONTEXT;
  struct block *block = core_find(CUDA, pointer);
  if (!block || block->kind != PLAIN) return CUDA_ERROR_INVALID_VALUE;
  core_handle(block, handle);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pointer, CUipcMemHandle bytes, unsigned flags) {
  WITH_CONTEXT;
  struct handle handle;
  memcpy(&handle, &bytes, sizeof handle);
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  if (handle.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (!core_handle_is_live(CUDA, &handle)) return CUDA_ERROR_INVALID_HANDLE;
  struct block *block = NULL;
  while ((block = core_next(CUDA, block))) {
    if (block->origin.pid != handle.pid || block->origin.base != handle.base) continue;
    if (block->inode != handle.inode) return CUDA_ERROR_ALREADY_MAPPED;
    if (block->device == CURRENT) break;
  }
  if (block) {
    block->opens++;
    STATE.count[OPENS]++;
    STATE.count[MAPPINGS]++;
  } else if (!(block = core_open(CUDA, CURRENT, &handle))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *pointer = block->base;
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
  WITH_CONTEXT;
  struct block *block = core_find(CUDA, pointer);
  if (block && block->device != CURRENT) return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "opened in another context");
  return valid(core_release(CUDA, __func__, pointer, true));
}

CUresult cuMemGetHandleForAddressRange(void *out, CUdeviceptr pointer, size_t size, CUmemRangeHandleType type,
                                       unsigned long long flags) {
  WITH_CONTEXT;
  struct block *block = core_find(CUDA, pointer);
  if (STATE.option[NO_DMABUF] || flags == CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE) return CUDA_ERROR_NOT_SUPPORTED;
  // cuda.h lists cuMemAlloc and cuMemAddressReserve as exportable, and no pool.
  if (!block || block->kind == MANAGED || block->kind == POOLED || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags)
    return CUDA_ERROR_INVALID_VALUE;
  if (block->kind == IMPORTED) return VIOLATION(CUDA_ERROR_INVALID_VALUE, "imported memory cannot be exported");
  if (!size || (pointer | size) % PAGE || size > block->base + whole_pages(block->size) - pointer)
    return CUDA_ERROR_INVALID_VALUE;
  // A card maps all of a dma-buf through BAR1 (NVIDIA's open kernel modules, nv_dma_buf_map).
  if (STATE.option[BAR1_BYTES] && size > (size_t)STATE.option[BAR1_BYTES]) return CUDA_ERROR_OUT_OF_MEMORY;
  if ((*(int *)out = core_export_pages(block, pointer - block->base, size)) < 0) return CUDA_ERROR_OUT_OF_MEMORY;
  STATE.count[DMABUF_EXPORTS]++;
  STATE.count[EXPORTED_BYTES] += size;
  return CUDA_SUCCESS;
}

// One running kernel, which reads one byte. Unless the device orders them, a card's writes reach it only through a flush (cuda.h).
static struct { CUdeviceptr pointer; uint8_t seen; } kernel;

static void show_to_kernel(void) { core_copy(CUDA, NULL, TO_HOST, (uint64_t)&kernel.seen, kernel.pointer, 1); }

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target, CUflushGPUDirectRDMAWritesScope scope) {
  WITH_CONTEXT;
  if (STATE.option[NO_FLUSH]) return CUDA_ERROR_NOT_SUPPORTED;
  if (target != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX ||
      (scope != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER && scope != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES))
    return CUDA_ERROR_INVALID_VALUE;
  struct block *block = core_find(CUDA, kernel.pointer);
  if (block && block->device == CURRENT) show_to_kernel();
  STATE.count[FLUSHES]++;
  return CUDA_SUCCESS;
}

void gpu_standin_kernel_start(CUdeviceptr pointer) {
  LOCK;
  kernel.pointer = pointer;
  show_to_kernel();
}

long gpu_standin_kernel_read(void) {
  LOCK;
  if (STATE.option[WRITE_ORDERING] >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) show_to_kernel();
  return kernel.seen;
}

// Includes the depth, so that a push without a pop shows even if it is the same context.
long gpu_standin_current(void) { return depth ? CURRENT + (depth - 1) * DEVICES : -1; }

void gpu_standin_make_current(int device) {
  LOCK;
  depth = is_device(device);
  stack[0] = device;
  if (depth) contexts[device].held = true;
}

uint64_t gpu_standin_vmm(size_t segment_size, int segments) {
  LOCK;
  struct block *block = segment_size % PAGE ? NULL : core_allocate(CUDA, VMM, depth ? CURRENT : 0, segment_size, segments);
  return block ? block->base : 0;
}

long gpu_standin_vmm_remap(CUdeviceptr pointer) {
  LOCK;
  struct block *block = core_find(CUDA, pointer);
  return block && block->kind == VMM && core_remap(block, segment_base(block, pointer));
}

uint64_t gpu_standin_pooled(size_t size) {
  LOCK;
  struct block *block = core_allocate(CUDA, POOLED, 0, size, 1);
  return block ? block->base : 0;
}

void gpu_standin_vmm_free(uint64_t base) {
  LOCK;
  core_release(CUDA, __func__, base, false);
}
