// libze_loader.so.1, with the calls of loader 1.8.
#include <level_zero/ze_api.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

static struct _ze_driver_handle_t { char unused; } the_driver;
static struct _ze_device_handle_t { int ordinal; } devices[DEVICES] = {{0}, {1}};

#define INVALID ZE_RESULT_ERROR_INVALID_ARGUMENT
#define DMA_BUF ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF
#define INITIALISED ENTER; if (!STATE.initialised) return ZE_RESULT_ERROR_UNINITIALIZED
#define NEED(condition, what) if (!(condition)) return VIOLATION(INVALID, what)
#define NEED_DRIVER NEED(driver == &the_driver, "not the driver")
#define NEED_DEVICE NEED(device == &devices[0] || device == &devices[1], "not a device")
#define NEED_STYPE(s, name) NEED(s && s->stype == ZE_STRUCTURE_TYPE_##name, "stype is not " #name)
#define NEED_LIVE(name, type, handle) struct object *name = core_object(ZE, type, handle); NEED(name, "not a live " #type)
#define WITH_CONTEXT INITIALISED; NEED(core_object(ZE, CONTEXT, context), "not a live CONTEXT")

static ze_result_t valid(bool condition) { return condition ? ZE_RESULT_SUCCESS : INVALID; }

ze_result_t zeInit(ze_init_flags_t flags) {
  ENTER;
  if (flags && !(flags & ZE_INIT_FLAG_GPU_ONLY)) return ZE_RESULT_ERROR_UNINITIALIZED;
  STATE.initialised = true;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *out) {
  INITIALISED;
  if (*count && out) *out = &the_driver;
  *count = 1;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out) {
  INITIALISED;
  NEED_DRIVER;
  for (uint32_t i = 0; out && i < *count && i < DEVICES; i++) out[i] = &devices[i];
  if (!*count || *count > DEVICES) *count = DEVICES;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetSubDevices(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *out) {
  INITIALISED;
  NEED_DEVICE;
  *count = 0;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *out) {
  INITIALISED;
  NEED_DEVICE;
  NEED_STYPE(out, DEVICE_PROPERTIES);
  *out = (ze_device_properties_t){out->stype, out->pNext, .type = ZE_DEVICE_TYPE_GPU, .vendorId = 0x8086, .name = "Stand-in"};
  core_uuid(ZE, device->ordinal, out->uuid.id);
  return ZE_RESULT_SUCCESS;
}

// Two memories, so that a caller must add them up.
ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *count, ze_device_memory_properties_t *out) {
  INITIALISED;
  NEED_DEVICE;
  enum { MEMORIES = 2 };
  for (uint32_t i = 0; out && i < *count && i < MEMORIES; i++) {
    NEED_STYPE((out + i), DEVICE_MEMORY_PROPERTIES);
    out[i].totalSize = DEVICE_BYTES / MEMORIES;
  }
  if (!*count || *count > MEMORIES) *count = MEMORIES;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDevicePciGetPropertiesExt(ze_device_handle_t device, ze_pci_ext_properties_t *out) {
  INITIALISED;
  NEED_DEVICE;
  NEED_STYPE(out, PCI_EXT_PROPERTIES);
  *out = (ze_pci_ext_properties_t){out->stype, out->pNext, .address.bus = pci_bus(ZE, device->ordinal)};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *desc, ze_context_handle_t *out) {
  INITIALISED;
  NEED_DRIVER;
  NEED_STYPE(desc, CONTEXT_DESC);
  *out = (ze_context_handle_t)core_create(ZE, CONTEXT, 0);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextDestroy(ze_context_handle_t context) {
  INITIALISED;
  return valid(core_destroy(ZE, __func__, CONTEXT, context));
}

static ze_result_t give(const struct block *block, void **pointer, ze_result_t failure) {
  if (!block) return failure;
  *pointer = (void *)block->base;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemAllocDevice(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc, size_t size,
                             size_t alignment, ze_device_handle_t device, void **pointer) {
  WITH_CONTEXT;
  NEED_DEVICE;
  NEED_STYPE(desc, DEVICE_MEM_ALLOC_DESC);
  if (!size) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  if (alignment & (alignment - 1)) return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
  const ze_external_memory_import_fd_t *import = desc->pNext;
  if (import && import->stype == ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD) {
    NEED(import->flags == DMA_BUF, "only a dma-buf can be imported");
    struct block *block = core_import(ZE, device->ordinal, import->fd, size);
    // From release 26.14 on (intel/compute-runtime, commit 03a714190160), and only on success.
    if (block && !STATE.option[KEEPS_IMPORT_FD]) close(import->fd);
    return give(block, pointer, INVALID);
  }
  const ze_external_memory_export_desc_t *export = desc->pNext;
  if (export) {
    NEED_STYPE(export, EXTERNAL_MEMORY_EXPORT_DESC);
    NEED(export->flags == DMA_BUF, "only a dma-buf can be exported");
  }
  struct block *block = core_allocate(ZE, PLAIN, device->ordinal, size, 1);
  // From Xe2 on (intel/compute-runtime, isAllocationSuitableForCompression).
  if (block) block->compressed = !export && !STATE.option[NO_COMPRESSION];
  return give(block, pointer, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
}

ze_result_t zeMemAllocShared(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc,
                             const ze_host_mem_alloc_desc_t *host_desc, size_t size, size_t alignment,
                             ze_device_handle_t device, void **pointer) {
  WITH_CONTEXT;
  if (!device) device = devices;
  NEED_DEVICE;
  NEED_STYPE(desc, DEVICE_MEM_ALLOC_DESC);
  NEED_STYPE(host_desc, HOST_MEM_ALLOC_DESC);
  if (!size) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  return give(core_allocate(ZE, MANAGED, device->ordinal, size, 1), pointer, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
}

ze_result_t zeMemFree(ze_context_handle_t context, void *pointer) {
  WITH_CONTEXT;
  struct block *block = core_find(ZE, (uint64_t)pointer);
  return valid(core_release(ZE, __func__, (uint64_t)pointer, block && block->kind == IMPORTED));
}

// The one descriptor that the driver hands out for a block, and closes when that is freed.
static int driver_fd(struct block *block) {
  core_check_driver_fd(block);
  if (block->driver_fd < 0) block->driver_fd = block->compressed ? core_export_compressed(block) : core_export(block);
  return block->driver_fd;
}

ze_result_t zeMemGetAllocProperties(ze_context_handle_t context, const void *pointer,
                                    ze_memory_allocation_properties_t *out, ze_device_handle_t *device) {
  WITH_CONTEXT;
  NEED_STYPE(out, MEMORY_ALLOCATION_PROPERTIES);
  struct block *block = core_find(ZE, (uint64_t)pointer);
  out->type = !block ? ZE_MEMORY_TYPE_UNKNOWN : block->kind == MANAGED ? ZE_MEMORY_TYPE_SHARED : ZE_MEMORY_TYPE_DEVICE;
  if (!block) return ZE_RESULT_SUCCESS;
  out->id = block->id;
  out->pageSize = PAGE;
  if (device) *device = &devices[block->device];
  ze_external_memory_export_fd_t *export = out->pNext;
  if (!export) return ZE_RESULT_SUCCESS;
  NEED_STYPE(export, EXTERNAL_MEMORY_EXPORT_FD);
  NEED(export->flags == DMA_BUF, "only a dma-buf can be exported");
  if (STATE.option[NO_DMABUF] || block->kind == MANAGED) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  if ((export->fd = driver_fd(block)) < 0) return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  STATE.count[DMABUF_EXPORTS]++;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemGetAddressRange(ze_context_handle_t context, const void *pointer, void **base, size_t *size) {
  WITH_CONTEXT;
  struct block *block = core_find(ZE, (uint64_t)pointer);
  if (block && base) *base = (void *)block->base;
  if (block && size) *size = block->size;
  return valid(block);
}

// As in Intel's older drivers, a handle starts with a descriptor's number, which the opener reads as one of its own.
struct fd_handle {
  int fd;
  uint64_t size;
};

ze_result_t zeMemGetIpcHandle(ze_context_handle_t context, const void *pointer, ze_ipc_mem_handle_t *out) {
  WITH_CONTEXT;
  struct block *block = core_find(ZE, (uint64_t)pointer);
  if (!block || block->kind != PLAIN) return INVALID;
  struct fd_handle handle = {driver_fd(block), block->size};
  memcpy(memset(out, 0, sizeof *out), &handle, sizeof handle);
  return valid(handle.fd >= 0);
}

ze_result_t zeMemOpenIpcHandle(ze_context_handle_t context, ze_device_handle_t device, ze_ipc_mem_handle_t bytes,
                               ze_ipc_memory_flags_t flags, void **pointer) {
  WITH_CONTEXT;
  NEED_DEVICE;
  struct fd_handle handle;
  memcpy(&handle, &bytes, sizeof handle);
  return give(core_import(ZE, device->ordinal, handle.fd, handle.size), pointer, INVALID);
}

ze_result_t zeMemCloseIpcHandle(ze_context_handle_t context, const void *pointer) {
  WITH_CONTEXT;
  return valid(core_release(ZE, __func__, (uint64_t)pointer, true));
}

ze_result_t zeCommandListCreateImmediate(ze_context_handle_t context, ze_device_handle_t device,
                                         const ze_command_queue_desc_t *desc, ze_command_list_handle_t *out) {
  WITH_CONTEXT;
  NEED_DEVICE;
  NEED_STYPE(desc, COMMAND_QUEUE_DESC);
  struct object *list = core_create(ZE, LIST, device->ordinal);
  list->asynchronous = desc->mode != ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
  *out = (ze_command_list_handle_t)list;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListDestroy(ze_command_list_handle_t list) {
  INITIALISED;
  return valid(core_destroy(ZE, __func__, LIST, list));
}

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t handle, void *to, const void *from, size_t length,
                                          ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *waits) {
  INITIALISED;
  NEED_LIVE(list, LIST, handle);
  struct object *event = core_object(ZE, EVENT, signal);
  NEED(!signal || event, "not a live EVENT");
  NEED(!event || (!event->signalled && !event->queue), "the event was used and not reset");
  if (wait_count) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  if (!core_copy(ZE, list->asynchronous ? list : NULL, BY_ADDRESS, (uint64_t)to, (uint64_t)from, length)) return INVALID;
  if (event) event->queue = list;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventPoolCreate(ze_context_handle_t context, const ze_event_pool_desc_t *desc, uint32_t device_count,
                              ze_device_handle_t *visible_to, ze_event_pool_handle_t *out) {
  WITH_CONTEXT;
  NEED_STYPE(desc, EVENT_POOL_DESC);
  NEED(desc->count && (!device_count || visible_to), "no events, or no devices");
  *out = (ze_event_pool_handle_t)core_create(ZE, POOL, 0);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t pool) {
  INITIALISED;
  return valid(core_destroy(ZE, __func__, POOL, pool));
}

ze_result_t zeEventCreate(ze_event_pool_handle_t handle, const ze_event_desc_t *desc, ze_event_handle_t *out) {
  INITIALISED;
  NEED_LIVE(pool, POOL, handle);
  NEED_STYPE(desc, EVENT_DESC);
  *out = (ze_event_handle_t)core_create(ZE, EVENT, 0);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventDestroy(ze_event_handle_t event) {
  INITIALISED;
  return valid(core_destroy(ZE, __func__, EVENT, event));
}

ze_result_t zeEventHostSynchronize(ze_event_handle_t handle, uint64_t timeout) {
  INITIALISED;
  NEED_LIVE(event, EVENT, handle);
  if (event->signalled) return ZE_RESULT_SUCCESS;
  struct object *list = core_object(ZE, LIST, event->queue);
  NEED(list || timeout != UINT64_MAX, "nothing will signal the event");
  if (!list) return ZE_RESULT_NOT_READY;
  event->signalled = true;
  return valid(core_drain(list));
}

ze_result_t zeEventHostReset(ze_event_handle_t handle) {
  INITIALISED;
  NEED_LIVE(event, EVENT, handle);
  event->signalled = false;
  event->queue = NULL;
  return ZE_RESULT_SUCCESS;
}
