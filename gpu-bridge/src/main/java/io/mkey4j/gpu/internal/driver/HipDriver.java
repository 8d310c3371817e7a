package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.HipAbi.*;

import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** AMD's HIP runtime, 5.6 to 7. */
final class HipDriver implements Driver {
  static final Binding BINDING =
      Binding.of(
          Vendor.HIP,
          List.of("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"),
          """
          hipInit hipGetErrorName hipRuntimeGetVersion hipGetDeviceCount hipGetDevice hipSetDevice
          hipDeviceGetPCIBusId hipDeviceGetUuid hipPointerGetAttributes hipPointerGetAttribute
          hipMemGetAddressRange hipMalloc hipFree hipMemcpy hipMemcpyAsync hipStreamCreateWithFlags
          hipStreamSynchronize hipStreamDestroy hipIpcGetMemHandle hipIpcOpenMemHandle
          hipIpcCloseMemHandle hipDeviceTotalMem
          """,
          "install ROCm 5.6 or later, and check rocminfo and access to /dev/kfd");

  private static final long DEFAULT_STREAM = 0;

  private final Calls hip;
  private final boolean asyncCopies;
  private final HipFlavour flavour;
  private final List<Device> devices;
  private final LazyPerDevice<Long> streams;

  // Serialises exports and opens, whose race can map the wrong memory.
  private final Object ipcTurn = new Object();
  private @Nullable Hsa hsa;

  HipDriver(NativeLibrary library, boolean asyncCopies) {
    this.hip = new Calls(library, BINDING, HipDriver::errorName);
    this.asyncCopies = asyncCopies;
    int[] count = new int[1];
    hip.start("hipInit", 0);
    hip.start("hipGetDeviceCount", count);
    if (count[0] == 0) {
      throw hip.noDevice("hipGetDeviceCount gave 0");
    }
    flavour = flavour(hip);
    List<Device> found = new ArrayList<>();
    for (int i = 0; i < count[0]; i++) {
      byte[] uuid = new byte[UUID_SIZE];
      hip.start("hipDeviceGetUuid", uuid, i);
      long[] memory = new long[1];
      hip.start("hipDeviceTotalMem", memory, i);
      String pci = Gpus.pciAddress(hip, "hipDeviceGetPCIBusId", i);
      found.add(new Device(i, Gpus.uuid(uuid, 0), pci, memory[0]));
    }
    devices = List.copyOf(found);
    streams =
        new LazyPerDevice<>(
            count[0],
            i -> within(i, () -> hip.create("hipStreamCreateWithFlags", STREAM_NON_BLOCKING)));
  }

  private static HipFlavour flavour(Calls hip) {
    int[] version = new int[1];
    hip.start("hipRuntimeGetVersion", version);
    int major = version[0] / 10_000_000;
    int minor = version[0] / 100_000 % 100;
    if (major < 5 || (major == 5 && minor < 6)) {
      throw new RdmaException(
          Reason.UNAVAILABLE,
          "%s is HIP %s.%s: install ROCm 5.6 or later".formatted(hip.file(), major, minor));
    }
    return HipFlavour.of(major);
  }

  private static @Nullable String errorName(Calls hip, int status) {
    return hip.function("hipGetErrorName").invokeString(new Object[] {status}, false);
  }

  @Override
  public List<Device> devices() {
    return devices;
  }

  @Override
  public @Nullable Allocation find(long pointer) {
    ByteBuffer attributes = Structs.of(ATTRIBUTES_SIZE);
    // HIP 5 refuses plain host memory, where later versions give it a type.
    if (!attempt(
        ERROR_INVALID_VALUE, "hipPointerGetAttributes", Structs.bytes(attributes), pointer)) {
      return null;
    }
    int type = attributes.getInt(ATTRIBUTES_TYPE);
    boolean managed =
        type == flavour.managedMemory() || attributes.getInt(ATTRIBUTES_IS_MANAGED) != 0;
    if (!managed && type != flavour.deviceMemory()) {
      return null;
    }
    long[] base = new long[1];
    long[] size = new long[1];
    // Some versions write only the low half of the id.
    long[] id = new long[1];
    hip.call("hipMemGetAddressRange", base, size, pointer);
    hip.call("hipPointerGetAttribute", id, POINTER_BUFFER_ID, pointer);
    return new Allocation(
        attributes.getInt(ATTRIBUTES_DEVICE),
        base[0],
        size[0],
        id[0],
        managed ? Kind.MIGRATING : Kind.PLAIN);
  }

  @Override
  public boolean prepareForRdma(Allocation allocation) {
    hsa().ifPresent(runtime -> runtime.checkOwn(allocation));
    String set = "hipPointerSetAttribute";
    if (hip.has(set)) {
      int[] on = {1};
      attempt(ERROR_NOT_SUPPORTED, set, on, POINTER_SYNC_MEMOPS, allocation.base());
    }
    return true;
  }

  private synchronized Optional<Hsa> hsa() {
    if (hsa == null) {
      hsa = Hsa.beneath(hip).orElse(null);
    }
    return Optional.ofNullable(hsa);
  }

  /** Calls, and returns false for an error that is expected. */
  private boolean attempt(int expected, String name, Object... arguments) {
    int status = hip.status(name, arguments);
    if (status != 0 && status != expected) {
      throw hip.failure(status, name, arguments);
    }
    if (status != 0 && hip.has("hipGetLastError")) {
      // Otherwise the application's next check on this thread would find it.
      hip.status("hipGetLastError");
    }
    return status == 0;
  }

  @Override
  public Dmabuf exportDmabuf(Allocation first, long address, long length) {
    Gpus.checkOneAllocation(first, address, length);
    synchronized (ipcTurn) {
      return hsa().orElseThrow(Hsa::missing).export(first, address);
    }
  }

  @Override
  public List<String> peerMemorySigns() {
    return List.of("kernel/mm/memory_peers/amdkfd/version", "class/kfd/kfd");
  }

  @Override
  public long allocate(int device, long size) {
    return within(device, () -> hip.create("hipMalloc", size));
  }

  @Override
  public void free(int device, long pointer) {
    callOn(device, "hipFree", pointer);
  }

  @Override
  public void copyToDevice(int device, long pointer, long hostAddress, long length) {
    copy(device, pointer, hostAddress, length, HOST_TO_DEVICE);
  }

  @Override
  public void copyToHost(int device, long hostAddress, long pointer, long length) {
    copy(device, hostAddress, pointer, length, DEVICE_TO_HOST);
  }

  private void copy(int device, long to, long from, long length, int kind) {
    long stream = asyncCopies ? streams.get(device) : DEFAULT_STREAM;
    if (asyncCopies) {
      callOn(device, "hipMemcpyAsync", to, from, length, kind, stream);
    } else {
      callOn(device, "hipMemcpy", to, from, length, kind);
    }
    // Even the plain copy may return once pageable bytes are staged.
    callOn(device, "hipStreamSynchronize", stream);
  }

  @Override
  public byte[] exportHandle(Allocation allocation) {
    byte[] handle = new byte[Driver.HANDLE_SIZE];
    synchronized (ipcTurn) {
      callOn(allocation.device(), "hipIpcGetMemHandle", handle, allocation.base());
    }
    return handle;
  }

  @Override
  public long openHandle(int device, byte[] handle, long size, @Nullable Dmabuf dmabuf) {
    IpcHandle value = IpcHandle.of(handle);
    synchronized (ipcTurn) {
      return within(device, () -> hip.create("hipIpcOpenMemHandle", value, flavour.openFlags()));
    }
  }

  @Override
  public void closeHandle(int device, long base) {
    synchronized (ipcTurn) {
      callOn(device, "hipIpcCloseMemHandle", base);
    }
  }

  @Override
  public void close() {
    streams.close((device, stream) -> callOn(device, "hipStreamDestroy", stream));
  }

  private void callOn(int device, String name, Object... arguments) {
    int status = (int) within(device, () -> hip.status(name, arguments));
    if (status != 0) {
      throw hip.failure(status, name, arguments);
    }
  }

  private long within(int device, LongSupplier calls) {
    Gpus.checkOrdinal(device, devices.size());
    return OsThread.run(
        () -> {
          int[] before = new int[1];
          hip.call("hipGetDevice", before);
          if (before[0] == device) {
            return calls.getAsLong();
          }
          hip.call("hipSetDevice", device);
          try {
            return calls.getAsLong();
          } finally {
            hip.status("hipSetDevice", before[0]);
          }
        });
  }
}
