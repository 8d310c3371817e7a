package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.internal.ffi.InC;

/** Constants that HIP 5 to 7 share; {@link HipFlavour} has those that differ. */
@InC.Headers({"hip/hip_runtime_api.h", "hsa/hsa_ext_amd.h"})
final class HipAbi {
  @InC("sizeof(hipIpcMemHandle_t)")
  static final int HANDLE_SIZE = Driver.HANDLE_SIZE;

  @InC("sizeof(hipUUID)")
  static final int UUID_SIZE = 16;

  @InC("sizeof(hipPointerAttribute_t)")
  static final int ATTRIBUTES_SIZE = 32;

  @InC("offsetof(hipPointerAttribute_t, memoryType)")
  static final int ATTRIBUTES_TYPE = 0;

  @InC("offsetof(hipPointerAttribute_t, device)")
  static final int ATTRIBUTES_DEVICE = 4;

  @InC("offsetof(hipPointerAttribute_t, isManaged)")
  static final int ATTRIBUTES_IS_MANAGED = 24;

  @InC("HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS")
  static final int POINTER_SYNC_MEMOPS = 6;

  @InC("HIP_POINTER_ATTRIBUTE_BUFFER_ID")
  static final int POINTER_BUFFER_ID = 7;

  @InC("hipMemcpyHostToDevice")
  static final int HOST_TO_DEVICE = 1;

  @InC("hipMemcpyDeviceToHost")
  static final int DEVICE_TO_HOST = 2;

  @InC("hipStreamNonBlocking")
  static final int STREAM_NON_BLOCKING = 1;

  @InC("hipErrorInvalidValue")
  static final int ERROR_INVALID_VALUE = 1;

  @InC("hipErrorNotSupported")
  static final int ERROR_NOT_SUPPORTED = 801;

  @InC("hipMemoryTypeDevice")
  static final int V5_MEMORY_DEVICE = 1;

  @InC("hipIpcMemLazyEnablePeerAccess")
  static final int V5_IPC_LAZY_PEER_ACCESS = 0;

  @InC("HSA_STATUS_SUCCESS")
  static final int HSA_SUCCESS = 0;

  @InC("sizeof(hsa_amd_pointer_info_t)")
  static final int HSA_INFO_SIZE = 56;

  @InC("offsetof(hsa_amd_pointer_info_t, size)")
  static final int HSA_INFO_OWN_SIZE = 0;

  @InC("offsetof(hsa_amd_pointer_info_t, type)")
  static final int HSA_INFO_TYPE = 4;

  @InC("HSA_EXT_POINTER_TYPE_HSA")
  static final int HSA_TYPE_OWN = 1;

  private HipAbi() {}
}
