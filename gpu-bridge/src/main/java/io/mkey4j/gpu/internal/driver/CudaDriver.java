package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.CudaAbi.*;

import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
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
          cuDeviceGetPCIBusId cuDeviceGetUuid_v2 cuDevicePrimaryCtxRetain
          cuDevicePrimaryCtxRelease_v2 cuCtxPushCurrent_v2 cuCtxPopCurrent_v2
          cuPointerGetAttributes cuPointerSetAttribute cuMemGetAddressRange_v2 cuMemAlloc_v2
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
      handles[i] = handle[0];
      String pci = Gpus.pciAddress(cuda, "cuDeviceGetPCIBusId", handle[0]);
      found.add(new Device(i, Gpus.uuid(uuid, 0), pci));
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
    if (found.get(POINTER_IS_MANAGED) != 0) {
      throw Gpus.migrates("managed", pointer, "cuMemAlloc or cudaMalloc");
    }
    if (found.get(POINTER_MEMORY_TYPE) != MEMORY_DEVICE) {
      return null;
    }
    int device = (int) found.get(POINTER_DEVICE_ORDINAL);
    long id = found.get(POINTER_BUFFER_ID);
    if (found.get(POINTER_CONTEXT) != 0) {
      return new Allocation(
          device, found.get(POINTER_RANGE_START), found.get(POINTER_RANGE_SIZE), id);
    }
    // Virtual or pool memory, whose range attributes give the whole reservation, mapped or not.
    long[] base = new long[1];
    long[] size = new long[1];
    callOn(device, "cuMemGetAddressRange_v2", base, size, pointer);
    return new Allocation(device, base[0], size[0], id);
  }

  @Override
  public void prepareForRdma(Allocation allocation) {
    int device = allocation.device();
    if (CudaPointer.query(cuda, allocation.base()).get(POINTER_CONTEXT) != 0) {
      int[] on = {1};
      callOn(device, "cuPointerSetAttribute", on, POINTER_SYNC_MEMOPS, allocation.base());
    } else if (cuda.has("cuCtxSetFlags")) {
      // Virtual memory has no such attribute; from CUDA 12.1 its context has.
      int[] flags = new int[1];
      callOn(device, "cuCtxGetFlags", flags);
      if ((flags[0] & CONTEXT_SYNC_MEMOPS) == 0) {
        // MAP_HOST is always on, and is not among the flags that can be set.
        callOn(device, "cuCtxSetFlags", (flags[0] & ~CONTEXT_MAP_HOST) | CONTEXT_SYNC_MEMOPS);
      }
    }
  }

  @Override
  public Dmabuf exportDmabuf(Allocation first, long address, long length) {
    if (!cuda.has(EXPORT)) {
      throw new RdmaException(
          Reason.UNSUPPORTED, cuda.file() + " lacks " + EXPORT + ": dma-buf needs CUDA 11.7");
    }
    int[] supported = new int[1];
    cuda.call("cuDeviceGetAttribute", supported, DEVICE_DMA_BUF_SUPPORTED, handles[first.device()]);
    if (supported[0] == 0) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          ("GPU %s exports no dma-buf (CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, attribute 124, is 0):"
                  + " that needs a data-centre GPU and NVIDIA's open kernel modules")
              .formatted(first.device()));
    }
    long start = Ranges.roundDown(first.base(), Libc.pageSize());
    long end = Ranges.roundUp(address + length, Libc.pageSize());
    int[] fd = {-1};
    callOn(first.device(), EXPORT, fd, start, end - start, RANGE_HANDLE_DMA_BUF, 0L);
    return new Dmabuf(fd[0], address - start);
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
