package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.internal.ffi.InC;

/** Constants of Level Zero. Each struct has its type tag, then its size and offsets. */
@InC.Headers({"level_zero/ze_api.h"})
final class ZeAbi {
  @InC("offsetof(ze_base_desc_t, stype)")
  static final int STYPE = 0;

  @InC("offsetof(ze_base_desc_t, pNext)")
  static final int NEXT = 8;

  @InC("ZE_STRUCTURE_TYPE_CONTEXT_DESC")
  static final int CONTEXT = 0x0D;

  @InC("sizeof(ze_context_desc_t)")
  static final int CONTEXT_SIZE = 24;

  @InC("ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC")
  static final int ALLOC = 0x15;

  @InC("sizeof(ze_device_mem_alloc_desc_t)")
  static final int ALLOC_SIZE = 24;

  @InC("ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES")
  static final int MEMORY = 0x17;

  @InC("sizeof(ze_memory_allocation_properties_t)")
  static final int MEMORY_SIZE = 40;

  @InC("offsetof(ze_memory_allocation_properties_t, type)")
  static final int MEMORY_TYPE = 16;

  @InC("offsetof(ze_memory_allocation_properties_t, id)")
  static final int MEMORY_ID = 24;

  @InC("ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC")
  static final int EXPORTABLE = 0x18;

  @InC("sizeof(ze_external_memory_export_desc_t)")
  static final int EXPORTABLE_SIZE = 24;

  @InC("offsetof(ze_external_memory_export_desc_t, flags)")
  static final int EXPORTABLE_FLAGS = 16;

  @InC("ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD")
  static final int IMPORT = 0x19;

  @InC("sizeof(ze_external_memory_import_fd_t)")
  static final int IMPORT_SIZE = 24;

  @InC("offsetof(ze_external_memory_import_fd_t, flags)")
  static final int IMPORT_FLAGS = 16;

  @InC("offsetof(ze_external_memory_import_fd_t, fd)")
  static final int IMPORT_FD = 20;

  @InC("ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD")
  static final int EXPORT = 0x1A;

  @InC("sizeof(ze_external_memory_export_fd_t)")
  static final int EXPORT_SIZE = 24;

  @InC("offsetof(ze_external_memory_export_fd_t, flags)")
  static final int EXPORT_FLAGS = 16;

  @InC("offsetof(ze_external_memory_export_fd_t, fd)")
  static final int EXPORT_FD = 20;

  @InC("ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC")
  static final int QUEUE = 0x0E;

  @InC("sizeof(ze_command_queue_desc_t)")
  static final int QUEUE_SIZE = 40;

  @InC("offsetof(ze_command_queue_desc_t, mode)")
  static final int QUEUE_MODE = 28;

  @InC("ZE_STRUCTURE_TYPE_EVENT_POOL_DESC")
  static final int POOL = 0x10;

  @InC("sizeof(ze_event_pool_desc_t)")
  static final int POOL_SIZE = 24;

  @InC("offsetof(ze_event_pool_desc_t, flags)")
  static final int POOL_FLAGS = 16;

  @InC("offsetof(ze_event_pool_desc_t, count)")
  static final int POOL_COUNT = 20;

  @InC("ZE_STRUCTURE_TYPE_EVENT_DESC")
  static final int EVENT = 0x11;

  @InC("sizeof(ze_event_desc_t)")
  static final int EVENT_SIZE = 32;

  @InC("offsetof(ze_event_desc_t, signal)")
  static final int EVENT_SIGNAL = 20;

  @InC("offsetof(ze_event_desc_t, wait)")
  static final int EVENT_WAIT = 24;

  @InC("ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES")
  static final int PCI = 0x10008;

  @InC("sizeof(ze_pci_ext_properties_t)")
  static final int PCI_SIZE = 48;

  @InC("offsetof(ze_pci_ext_properties_t, address.domain)")
  static final int PCI_DOMAIN = 16;

  @InC("offsetof(ze_pci_ext_properties_t, address.bus)")
  static final int PCI_BUS = 20;

  @InC("offsetof(ze_pci_ext_properties_t, address.device)")
  static final int PCI_DEVICE = 24;

  @InC("offsetof(ze_pci_ext_properties_t, address.function)")
  static final int PCI_FUNCTION = 28;

  @InC("ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES")
  static final int DEVICE = 0x03;

  @InC("sizeof(ze_device_properties_t)")
  static final int DEVICE_SIZE = 368;

  @InC("offsetof(ze_device_properties_t, uuid)")
  static final int DEVICE_UUID = 96;

  @InC("ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES")
  static final int DEVICE_MEMORY = 0x07;

  @InC("sizeof(ze_device_memory_properties_t)")
  static final int DEVICE_MEMORY_SIZE = 296;

  @InC("offsetof(ze_device_memory_properties_t, totalSize)")
  static final int DEVICE_MEMORY_TOTAL = 32;

  @InC("ZE_INIT_FLAG_GPU_ONLY")
  static final int INIT_GPU_ONLY = 1;

  @InC("ZE_MEMORY_TYPE_DEVICE")
  static final int TYPE_DEVICE = 2;

  @InC("ZE_MEMORY_TYPE_SHARED")
  static final int TYPE_SHARED = 3;

  @InC("ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF")
  static final int DMA_BUF = 2;

  @InC("ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS")
  static final int MODE_SYNCHRONOUS = 1;

  @InC("ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS")
  static final int MODE_ASYNCHRONOUS = 2;

  @InC("ZE_EVENT_POOL_FLAG_HOST_VISIBLE")
  static final int HOST_VISIBLE = 1;

  @InC("ZE_EVENT_SCOPE_FLAG_HOST")
  static final int SCOPE_HOST = 4;

  @InC("ZE_RESULT_ERROR_DEVICE_LOST")
  static final int ERROR_DEVICE_LOST = 0x70000001;

  @InC("ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY")
  static final int ERROR_OUT_OF_HOST_MEMORY = 0x70000002;

  @InC("ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY")
  static final int ERROR_OUT_OF_DEVICE_MEMORY = 0x70000003;

  @InC("ZE_RESULT_ERROR_UNINITIALIZED")
  static final int ERROR_UNINITIALIZED = 0x78000001;

  @InC("ZE_RESULT_ERROR_UNSUPPORTED_FEATURE")
  static final int ERROR_UNSUPPORTED_FEATURE = 0x78000003;

  @InC("ZE_RESULT_ERROR_INVALID_ARGUMENT")
  static final int ERROR_INVALID_ARGUMENT = 0x78000004;

  @InC("ZE_RESULT_ERROR_UNSUPPORTED_SIZE")
  static final int ERROR_UNSUPPORTED_SIZE = 0x78000009;

  private ZeAbi() {}
}
