package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.internal.ffi.InC;

/** Constants of the CUDA driver API. */
@InC.Headers({"cuda.h"})
final class CudaAbi {
  @InC("sizeof(CUipcMemHandle)")
  static final int HANDLE_SIZE = Driver.HANDLE_SIZE;

  @InC("sizeof(CUuuid)")
  static final int UUID_SIZE = 16;

  @InC("CU_POINTER_ATTRIBUTE_CONTEXT")
  static final int POINTER_CONTEXT = 1;

  @InC("CU_POINTER_ATTRIBUTE_MEMORY_TYPE")
  static final int POINTER_MEMORY_TYPE = 2;

  @InC("CU_POINTER_ATTRIBUTE_SYNC_MEMOPS")
  static final int POINTER_SYNC_MEMOPS = 6;

  @InC("CU_POINTER_ATTRIBUTE_BUFFER_ID")
  static final int POINTER_BUFFER_ID = 7;

  @InC("CU_POINTER_ATTRIBUTE_IS_MANAGED")
  static final int POINTER_IS_MANAGED = 8;

  @InC("CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL")
  static final int POINTER_DEVICE_ORDINAL = 9;

  @InC("CU_POINTER_ATTRIBUTE_RANGE_START_ADDR")
  static final int POINTER_RANGE_START = 11;

  @InC("CU_POINTER_ATTRIBUTE_RANGE_SIZE")
  static final int POINTER_RANGE_SIZE = 12;

  @InC("CU_MEMORYTYPE_DEVICE")
  static final int MEMORY_DEVICE = 2;

  @InC("CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED")
  static final int DEVICE_DMA_BUF_SUPPORTED = 124;

  @InC("CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD")
  static final int RANGE_HANDLE_DMA_BUF = 1;

  @InC("CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS")
  static final int IPC_LAZY_PEER_ACCESS = 1;

  @InC("CU_STREAM_NON_BLOCKING")
  static final int STREAM_NON_BLOCKING = 1;

  @InC("CU_CTX_MAP_HOST")
  static final int CONTEXT_MAP_HOST = 0x08;

  @InC("CU_CTX_SYNC_MEMOPS")
  static final int CONTEXT_SYNC_MEMOPS = 0x80;

  @InC("CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE")
  static final int POINTER_RDMA_CAPABLE = 15;

  @InC("CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE")
  static final int POINTER_POOL = 17;

  @InC("CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS")
  static final int DEVICE_FLUSH_OPTIONS = 117;

  @InC("CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING")
  static final int DEVICE_WRITE_ORDERING = 118;

  @InC("CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST")
  static final int FLUSH_FROM_HOST = 1;

  @InC("CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER")
  static final int ORDERED_FOR_OWNER = 100;

  @InC("CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER")
  static final int FLUSH_TO_OWNER = 100;

  @InC("CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX")
  static final int FLUSH_CURRENT_CONTEXT = 0;

  private CudaAbi() {}
}
