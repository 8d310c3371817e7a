package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.CudaAbi.*;

import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** NVIDIA's driver API. Names without their {@code _v2} also resolve, but are 32-bit relics. */
final class CudaDriver implements Driver {
  static final Binding BINDING =
      Binding.of(
          Vendor.CUDA,
          List.of("libcuda.so.1"),
          """
          cuInit cuGetErrorName cuDeviceGetCount cuDeviceGet cuDeviceGetAttribute
          cuDeviceGetPCIBusId cuDeviceGetUuid_v2 cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain
          cuDevicePrimaryCtxRelease_v2 cuCtxGetFlags cuCtxPushCurrent_v2 cuCtxPopCurrent_v2
          cuPointerGetAttribute cuPointerGetAttributes cuPointerSetAttribute cuMemGetAddressRange_v2 cuMemAlloc_v2
          cuMemFree_v2 cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2
          cuStreamCreate cuStreamSynchronize cuStreamDestroy_v2 cuIpcGetMemHandle
          cuIpcOpenMemHandle_v2 cuIpcCloseMemHandle
          """,
          "install NVIDIA's driver, and check nvidia-smi and CUDA_VISIBLE_DEVICES");

  private static final String EXPORT = "cuMemGetHandleForAddressRange";
  private static final long DEFAULT_STREAM = 0;

  private final Calls cuda;
  private final boolean asyncCopies;
  private final int[] handles;
  private final List<Device> devices;

  // A primary context takes hundreds of megabytes of its GPU, so only those in use are retained.
  private final LazyPerDevice<Long> contexts;
  private final LazyPerDevice<Stream> streams;

  private record Stream(long context, long handle) {}

  CudaDriver(NativeLibrary library, boolean asyncCopies) {
    this.cuda = new Calls(library, BINDING, CudaDriver::errorName);
    this.asyncCopies = asyncCopies;
    int[] count = new int[1];
    cuda.start("cuInit", 0);
    cuda.start("cuDeviceGetCount", count);
    if (count[0] == 0) {
      throw cuda.noDevice("cuDeviceGetCount gave 0");
    }
    handles = new int[count[0]];
    List<Device> found = new ArrayList<>();
    for (int i = 0; i < handles.length; i++) {
      int[] handle = new int[1];
      byte[] uuid = new byte[UUID_SIZE];
      cuda.start("cuDeviceGet", handle, i);
      cuda.start("cuDeviceGetUuid_v2", uuid, handle[0]);
      long[] memory = new long[1];
      cuda.start("cuDeviceTotalMem_v2", memory, handle[0]);
      handles[i] = handle[0];
      String pci = Gpus.pciAddress(cuda, "cuDeviceGetPCIBusId", handle[0]);
      found.add(new Device(i, Gpus.uuid(uuid, 0), pci, memory[0]));
    }
    devices = List.copyOf(found);
    contexts =
        new LazyPerDevice<>(count[0], i -> cuda.create("cuDevicePrimaryCtxRetain", handles[i]));
    streams = new LazyPerDevice<>(count[0], this::newStream);
  }

  private static @Nullable String errorName(Calls cuda, int status) {
    long[] name = new long[1];
    boolean known = cuda.status("cuGetErrorName", status, name) == 0 && name[0] != 0;
    return known ? Structs.stringAt(name[0]) : null;
  }

  @Override
  public List<Device> devices() {
    return devices;
  }

  @Override
  public @Nullable Allocation find(long pointer) {
    CudaPointer found = CudaPointer.query(cuda, pointer);
    boolean managed = found.get(POINTER_IS_MANAGED) != 0;
    if (!managed && found.get(POINTER_MEMORY_TYPE) != MEMORY_DEVICE) {
      return null;
    }
    int device = (int) found.get(POINTER_DEVICE_ORDINAL);
    long id = found.get(POINTER_BUFFER_ID);
    if (managed || found.get(POINTER_CONTEXT) != 0) {
      return new Allocation(
          device,
          found.get(POINTER_RANGE_START),
          found.get(POINTER_RANGE_SIZE),
          id,
          managed ? Kind.MIGRATING : Kind.PLAIN);
    }
    // Virtual or pool memory, whose range attributes give the whole reservation, mapped or not.
    long[] base = new long[1];
    long[] size = new long[1];
    callOn(device, "cuMemGetAddressRange_v2", base, size, pointer);
    return new Allocation(device, base[0], size[0], id, Kind.VIRTUAL);
  }

  @Override
  public boolean prepareForRdma(Allocation allocation) {
    if (allocation.kind() == Kind.VIRTUAL) {
      // Such memory has no attribute for it; from CUDA 12.1 its context has.
      return (contextFlags(allocation.device()) & CONTEXT_SYNC_MEMOPS) != 0;
    }
    callOn(
        allocation.device(),
        "cuPointerSetAttribute",
        new int[] {1},
        POINTER_SYNC_MEMOPS,
        allocation.base());
    return true;
  }

  @Override
  public void prepareDevice(int device) {
    int flags = contextFlags(device);
    if ((flags & CONTEXT_SYNC_MEMOPS) == 0) {
      // MAP_HOST is always on, and is not among the flags that can be set.
      callOn(device, "cuCtxSetFlags", (flags & ~CONTEXT_MAP_HOST) | CONTEXT_SYNC_MEMOPS);
    }
  }

  private int contextFlags(int device) {
    int[] flags = new int[1];
    callOn(device, "cuCtxGetFlags", flags);
    return flags[0];
  }

  @Override
  public boolean flushRemoteWrites(int device) {
    String flush = "cuFlushGPUDirectRDMAWrites";
    // The attributes came with the call, in CUDA 11.3.
    if (!cuda.has(flush)) {
      return false;
    }
    if (attribute(device, CudaAbi.DEVICE_WRITE_ORDERING) >= CudaAbi.ORDERED_FOR_OWNER) {
      return true;
    }
    if ((attribute(device, CudaAbi.DEVICE_FLUSH_OPTIONS) & CudaAbi.FLUSH_FROM_HOST) == 0) {
      return false;
    }
    callOn(device, flush, CudaAbi.FLUSH_CURRENT_CONTEXT, CudaAbi.FLUSH_TO_OWNER);
    return true;
  }

  @Override
  public Dmabuf exportDmabuf(Allocation first, long address, long length) {
    if (!cuda.has(EXPORT)) {
      throw new RdmaException(
          Reason.UNSUPPORTED, cuda.file() + " lacks " + EXPORT + ": dma-buf needs CUDA 11.7");
    }
    if (attribute(first.device(), DEVICE_DMA_BUF_SUPPORTED) == 0) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          ("GPU %s exports no dma-buf (CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, attribute 124, is 0):"
                  + " that needs a data-centre GPU and NVIDIA's open kernel modules")
              .formatted(first.device()));
    }
    // Only these pages, because a card maps all of a dma-buf.
    long start = Ranges.roundDown(address, Libc.pageSize());
    long end = Ranges.roundUp(address + length, Libc.pageSize());
    int[] fd = {-1};
    try {
      callOn(first.device(), EXPORT, fd, start, end - start, RANGE_HANDLE_DMA_BUF, 0L);
    } catch (RdmaException e) {
      throw first.kind() == Kind.VIRTUAL ? namingAllocator(address, e) : e;
    }
    return new Dmabuf(fd[0], address - start);
  }

  private RdmaException namingAllocator(long address, RdmaException failure) {
    long[] pool = new long[1];
    long[] capable = new long[1];
    String cause;
    if (cuda.status("cuPointerGetAttribute", pool, CudaAbi.POINTER_POOL, address) == 0
        && pool[0] != 0) {
      cause =
          "is from a stream-ordered pool (cudaMallocAsync), which this driver does not export: use"
              + " cudaMalloc or VMM";
    } else if (cuda.status("cuPointerGetAttribute", capable, CudaAbi.POINTER_RDMA_CAPABLE, address)
            == 0
        && capable[0] == 0) {
      cause =
          "is VMM memory that is not RDMA capable: give cuMemCreate the flag gpuDirectRDMACapable";
    } else {
      return failure;
    }
    return Errno.explained(
        failure, Reason.UNSUPPORTED, "0x%x %s. %s".formatted(address, cause, failure.getMessage()));
  }

  private int attribute(int device, int attribute) {
    int[] value = new int[1];
    cuda.call("cuDeviceGetAttribute", value, attribute, handles[device]);
    return value[0];
  }

  @Override
  public List<String> peerMemorySigns() {
    return List.of(
        "module/nvidia_peermem/version",
        "module/nv_peer_mem/version",
        "kernel/mm/memory_peers/nv_mem/version",
        "kernel/mm/memory_peers/nv_mem_nc/version");
  }

  @Override
  public long allocate(int device, long size) {
    return within(contexts.get(device), () -> cuda.create("cuMemAlloc_v2", size));
  }

  @Override
  public void free(int device, long pointer) {
    callOn(device, "cuMemFree_v2", pointer);
  }

  @Override
  public void copyToDevice(int device, long pointer, long hostAddress, long length) {
    if (asyncCopies) {
      copyOnStream(device, "cuMemcpyHtoDAsync_v2", pointer, hostAddress, length);
    } else {
      callOn(device, "cuMemcpyHtoD_v2", pointer, hostAddress, length);
      // From pageable memory it returns once the bytes are staged, before a card could read them.
      callOn(device, "cuStreamSynchronize", DEFAULT_STREAM);
    }
  }

  @Override
  public void copyToHost(int device, long hostAddress, long pointer, long length) {
    if (asyncCopies) {
      copyOnStream(device, "cuMemcpyDtoHAsync_v2", hostAddress, pointer, length);
    } else {
      callOn(device, "cuMemcpyDtoH_v2", hostAddress, pointer, length);
    }
  }

  private void copyOnStream(int device, String copy, long to, long from, long length) {
    long stream = streams.get(device).handle();
    callOn(device, copy, to, from, length, stream);
    callOn(device, "cuStreamSynchronize", stream);
  }

  private Stream newStream(int device) {
    long context = contexts.get(device);
    return new Stream(
        context, within(context, () -> cuda.create("cuStreamCreate", STREAM_NON_BLOCKING)));
  }

  @Override
  public byte[] exportHandle(Allocation allocation) {
    byte[] handle = new byte[Driver.HANDLE_SIZE];
    callOn(allocation.device(), "cuIpcGetMemHandle", handle, allocation.base());
    return handle;
  }

  @Override
  public long openHandle(int device, byte[] handle, long size, @Nullable Dmabuf dmabuf) {
    IpcHandle value = IpcHandle.of(handle);
    return within(
        contexts.get(device),
        () -> cuda.create("cuIpcOpenMemHandle_v2", value, IPC_LAZY_PEER_ACCESS));
  }

  @Override
  public void closeHandle(int device, long base) {
    callOn(device, "cuIpcCloseMemHandle", base);
  }

  @Override
  public void close() {
    try {
      streams.close((i, stream) -> callIn(stream.context(), "cuStreamDestroy_v2", stream.handle()));
    } finally {
      contexts.close((i, context) -> cuda.call("cuDevicePrimaryCtxRelease_v2", handles[i]));
    }
  }

  private void callOn(int device, String name, Object... arguments) {
    callIn(contexts.get(device), name, arguments);
  }

  private void callIn(long context, String name, Object... arguments) {
    int status = (int) within(context, () -> cuda.status(name, arguments));
    if (status != 0) {
      throw cuda.failure(status, name, arguments);
    }
  }

  private long within(long context, LongSupplier calls) {
    return OsThread.run(
        () -> {
          cuda.call("cuCtxPushCurrent_v2", context);
          try {
            return calls.getAsLong();
          } finally {
            // It fails only in a dying driver, and must not hide the call's own result.
            cuda.status("cuCtxPopCurrent_v2", new long[1]);
          }
        });
  }
}
