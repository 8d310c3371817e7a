// libamdhip64, as HIP 5.6 or 6.3 by FLAVOUR. The header is 5.2's, so what differs is spelled out here.
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

#if FLAVOUR == 5
enum { VERSION = 50631061, TYPE_DEVICE = 1, TYPE_MANAGED = 4, OPEN_FLAG = 0 };
typedef uint64_t buffer_id;
#else
enum { VERSION = 60342134, TYPE_DEVICE = 2, TYPE_MANAGED = 3, OPEN_FLAG = 1 };
typedef uint32_t buffer_id;
#endif

// HIP initialises itself, and HSA, on any call.
#define INITIALISE ENTER; STATE.initialised = true
#define WITH_DEVICE(device) INITIALISE; if (!is_device(device)) return fail(hipErrorInvalidDevice)
#define WITH_BLOCK(missing) INITIALISE; struct block *block = core_find(HIP, (uint64_t)pointer); if (!block) return fail(missing)

static __thread hipError_t last_error;
static hipError_t fail(hipError_t error) { return last_error = error; }
static hipError_t valid(bool condition) { return condition ? hipSuccess : fail(hipErrorInvalidValue); }

hipError_t hipInit(unsigned flags) {
  INITIALISE;
  return valid(!flags);
}

hipError_t hipRuntimeGetVersion(int *version) {
  INITIALISE;
  *version = VERSION;
  return hipSuccess;
}

const char *hipGetErrorName(hipError_t error) {
  ENTER;
#define NAME(code) case code: return #code
  switch (error) {
    NAME(hipSuccess);
    NAME(hipErrorInvalidValue);
    NAME(hipErrorOutOfMemory);
    NAME(hipErrorInvalidDevicePointer);
    NAME(hipErrorInvalidMemcpyDirection);
    NAME(hipErrorInvalidDevice);
    NAME(hipErrorInvalidContext);
    NAME(hipErrorInvalidHandle);
    NAME(hipErrorNotFound);
    NAME(hipErrorNotSupported);
  default: return "hipErrorUnknown";
  }
}

hipError_t hipGetLastError(void) {
  INITIALISE;
  hipError_t error = last_error;
  last_error = hipSuccess;
  return error;
}

hipError_t hipGetDeviceCount(int *count) {
  INITIALISE;
  *count = DEVICES;
  return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
  INITIALISE;
  *device = core_hip_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  WITH_DEVICE(device);
  core_hip_device = device;
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *text, int length, int device) {
  WITH_DEVICE(device);
  return valid(length > 0 && snprintf(text, length, "0000:%02x:00.0", pci_bus(HIP, device)) < length);
}

hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t device) {
  WITH_DEVICE(device);
  core_uuid(HIP, device, uuid->bytes);
  return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
  WITH_DEVICE(device);
  *bytes = DEVICE_BYTES;
  return hipSuccess;
}

static int memory_type(const struct block *block) { return block->kind == MANAGED ? TYPE_MANAGED : TYPE_DEVICE; }

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *out, const void *pointer) {
  INITIALISE;
  struct block *block = core_find(HIP, (uint64_t)pointer);
  memset(out, 0, sizeof *out);
  if (!block) return valid(FLAVOUR != 5);
  *out = (hipPointerAttribute_t){memory_type(block), block->device, (void *)pointer, NULL, block->kind == MANAGED, 0};
  return hipSuccess;
}

hipError_t hipPointerGetAttribute(void *out, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
  WITH_BLOCK(hipErrorInvalidValue);
#define ANSWER(name, type, value) case HIP_POINTER_ATTRIBUTE_##name: *(type *)out = value; return hipSuccess
  switch (attribute) {
    ANSWER(MEMORY_TYPE, unsigned, memory_type(block));
    ANSWER(DEVICE_POINTER, void *, pointer);
    ANSWER(SYNC_MEMOPS, bool, block->sync_memops);
    ANSWER(BUFFER_ID, buffer_id, block->id);
    ANSWER(IS_MANAGED, bool, block->kind == MANAGED);
    ANSWER(DEVICE_ORDINAL, int, block->device);
    ANSWER(RANGE_START_ADDR, uint64_t, block->base);
    ANSWER(RANGE_SIZE, uint32_t, block->size);
  default: return fail(hipErrorNotSupported);
  }
}

// Newer than the header.
hipError_t hipPointerSetAttribute(const void *value, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
  WITH_BLOCK(hipErrorInvalidDevicePointer);
  if (attribute != HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS) return fail(hipErrorInvalidValue);
  block->sync_memops = *(const unsigned *)value;
  return hipSuccess;
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *base, size_t *size, hipDeviceptr_t pointer) {
  WITH_BLOCK(hipErrorNotFound);
  *base = (void *)block->base;
  *size = block->size;
  return hipSuccess;
}

static hipError_t allocate(void **pointer, size_t size, enum kind kind) {
  struct block *block = core_allocate(HIP, kind, core_hip_device, size, 1);
  *pointer = block ? (void *)block->base : NULL;
  return block || !size ? hipSuccess : fail(hipErrorOutOfMemory);
}

hipError_t hipMalloc(void **pointer, size_t size) {
  INITIALISE;
  return allocate(pointer, size, PLAIN);
}

hipError_t hipMallocManaged(void **pointer, size_t size, unsigned flags) {
  INITIALISE;
  if (flags != hipMemAttachGlobal && flags != hipMemAttachHost) return fail(hipErrorInvalidValue);
  return allocate(pointer, size, MANAGED);
}

hipError_t hipFree(void *pointer) {
  INITIALISE;
  return valid(!pointer || core_release(HIP, __func__, (uint64_t)pointer, false));
}

static hipError_t copy(struct object *queue, void *to, const void *from, size_t length, hipMemcpyKind kind) {
  enum direction direction;
  switch (kind) {
  case hipMemcpyHostToDevice: direction = TO_DEVICE; break;
  case hipMemcpyDeviceToHost: direction = TO_HOST; break;
  case hipMemcpyDeviceToDevice: direction = ON_DEVICE; break;
  case hipMemcpyDefault: direction = BY_ADDRESS; break;
  default: return fail(hipErrorInvalidMemcpyDirection);
  }
  return valid(core_copy(HIP, queue, direction, (uint64_t)to, (uint64_t)from, length));
}

hipError_t hipMemcpy(void *to, const void *from, size_t length, hipMemcpyKind kind) {
  INITIALISE;
  return copy(NULL, to, from, length, kind);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  INITIALISE;
  if (flags & ~hipStreamNonBlocking) return fail(hipErrorInvalidValue);
  *stream = (hipStream_t)core_create(HIP, STREAM, core_hip_device);
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  INITIALISE;
  return core_destroy(HIP, __func__, STREAM, stream) ? hipSuccess : fail(hipErrorInvalidHandle);
}

// The null stream has no queue: its copies happen at once.
#define WITH_STREAM                                        \
  INITIALISE;                                              \
  struct object *queue = core_object(HIP, STREAM, stream); \
  if (stream && !queue) return VIOLATION(fail(hipErrorInvalidHandle), "not a live stream")

hipError_t hipStreamSynchronize(hipStream_t stream) {
  WITH_STREAM;
  return valid(!queue || core_drain(queue));
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t length, hipMemcpyKind kind, hipStream_t stream) {
  WITH_STREAM;
  return copy(queue, to, from, length, kind);
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *pointer) {
  WITH_BLOCK(hipErrorInvalidValue);
  if (block->kind != PLAIN) return fail(hipErrorInvalidValue);
  if (block->device != core_hip_device) return VIOLATION(fail(hipErrorInvalidValue), "not the current device's memory");
  core_handle(block, handle);
  return hipSuccess;
}

hipError_t hipIpcOpenMemHandle(void **pointer, hipIpcMemHandle_t bytes, unsigned flags) {
  INITIALISE;
  struct handle handle;
  memcpy(&handle, &bytes, sizeof handle);
  if (flags != OPEN_FLAG) return fail(hipErrorInvalidValue);
  if (handle.pid == getpid()) return fail(hipErrorInvalidContext);
  struct block *block = core_open(HIP, core_hip_device, &handle);
  if (!block) return fail(hipErrorInvalidDevicePointer);
  *pointer = (void *)block->base;
  return hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void *pointer) {
  INITIALISE;
  struct block *block = core_find(HIP, (uint64_t)pointer);
  if (block && block->device != core_hip_device) return VIOLATION(fail(hipErrorInvalidValue), "opened on another device");
  core_drain_device(HIP, core_hip_device);
  return valid(core_release(HIP, __func__, (uint64_t)pointer, true));
}
