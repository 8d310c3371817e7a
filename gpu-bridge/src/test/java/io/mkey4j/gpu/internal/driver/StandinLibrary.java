package io.mkey4j.gpu.internal.driver;

import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.verbs.internal.ffi.DynamicLoader;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.util.Objects;

/** The stand-in drivers, their test hooks, and what an application would do with them directly. */
public enum StandinLibrary {
  CUDA(Vendor.CUDA, "libcuda.so.1"),
  HIP_6(Vendor.HIP, "libamdhip64.so.6"),
  HIP_5(Vendor.HIP, "hip5/libamdhip64.so.5"),
  ZE(Vendor.ZE, "libze_loader.so.1");

  public final Vendor vendor;
  private final String file;

  StandinLibrary(Vendor vendor, String file) {
    this.vendor = vendor;
    this.file = file;
  }

  Driver open(boolean asyncCopies) {
    return Drivers.open(vendor, path(), asyncCopies);
  }

  public String path() {
    return Objects.requireNonNull(System.getenv("GPU_STANDIN_DIR"), "use testbed/run gpu")
        + "/"
        + file;
  }

  private NativeLibrary library() {
    return DynamicLoader.load(path());
  }

  public long hook(String name, Object... arguments) {
    return library().getFunction("gpu_standin_" + name).invokeLong(arguments);
  }

  public long count(String counter) {
    return hook("count", counter);
  }

  /** Managed or shared memory on device 0, which must be current. The driver can free it. */
  public long allocateManaged(long size) {
    long[] pointer = new long[1];
    switch (vendor) {
      case CUDA -> call("cuMemAllocManaged", pointer, size, 1);
      case HIP -> call("hipMallocManaged", pointer, size, 1);
      case ZE -> {
        long[] context = {zeContext()};
        int hostAlloc = 0x16;
        call(
            "zeMemAllocShared",
            context[0],
            tagged(ZeAbi.ALLOC),
            tagged(hostAlloc),
            size,
            0L,
            0L,
            pointer);
        call("zeContextDestroy", context[0]);
      }
    }
    return pointer[0];
  }

  /** Level Zero memory on device 0, as applications usually allocate it. */
  public long allocateWithoutExportDescriptor(long size) {
    long[] device = new long[1];
    long[] pointer = new long[1];
    long context = zeContext();
    call("zeDeviceGet", zeDriver(), new int[] {1}, device);
    call("zeMemAllocDevice", context, tagged(ZeAbi.ALLOC), size, 0L, device[0], pointer);
    call("zeContextDestroy", context);
    return pointer[0];
  }

  /** Undoes the start-up step on CUDA device 0, whose context outlives each test. */
  public void clearContextFlags() {
    call("cuInit", 0);
    hook("make_current", 0);
    call("cuCtxSetFlags", 0);
    hook("make_current", -1);
  }

  private long zeDriver() {
    long[] driver = new long[1];
    call("zeDriverGet", new int[] {1}, driver);
    return driver[0];
  }

  private long zeContext() {
    long[] context = new long[1];
    call("zeContextCreate", zeDriver(), tagged(ZeAbi.CONTEXT), context);
    return context[0];
  }

  /** CUDA's and HIP's SYNC_MEMOPS attribute. */
  public boolean isSynchronous(long pointer) {
    long[] on = new long[1];
    String function = vendor == Vendor.CUDA ? "cuPointerGetAttribute" : "hipPointerGetAttribute";
    call(function, on, CudaAbi.POINTER_SYNC_MEMOPS, pointer);
    return on[0] != 0;
  }

  private static byte[] tagged(int type) {
    return Structs.bytes(ZeStructs.of(type, ZeAbi.ALLOC_SIZE));
  }

  private void call(String name, Object... arguments) {
    int status = library().getFunction(name).invokeInt(arguments);
    if (status != 0) {
      throw new AssertionError(name + " gave " + status);
    }
  }
}
