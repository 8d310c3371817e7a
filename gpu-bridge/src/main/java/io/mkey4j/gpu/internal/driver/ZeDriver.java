package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.ZeAbi.*;
import static java.util.Objects.requireNonNull;

import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Intel's Level Zero. Its IPC handles hold a descriptor's number in a private layout, so memory
 * crosses processes as a dma-buf instead.
 */
final class ZeDriver implements Driver {
  static final Binding BINDING =
      Binding.of(
          Vendor.ZE,
          List.of("libze_loader.so.1"),
          """
          zeInit zeDriverGet zeDeviceGet zeDeviceGetProperties zeContextCreate zeContextDestroy
          zeMemGetAllocProperties zeMemGetAddressRange zeMemAllocDevice zeMemFree
          zeCommandListCreateImmediate zeCommandListAppendMemoryCopy zeCommandListDestroy
          zeEventPoolCreate zeEventPoolDestroy zeEventCreate zeEventDestroy zeEventHostSynchronize
          zeEventHostReset zeDeviceGetMemoryProperties
          """,
          "install the Level Zero loader and Intel's GPU driver, and check access to /dev/dri");

  private static final long SMALL_PAGE = 64 << 10;
  private static final long LARGE_PAGE = 2 << 20;
  private static final int HIGH_DESCRIPTOR = 4000;

  // The ids, by base, of what any bridge has allocated. That is never pooled or compressed.
  private static final Map<Long, Long> OURS = new ConcurrentHashMap<>();
  private static final Object IMPORT_TURN = new Object();

  private final Calls ze;
  private final long[] drivers;
  private final List<Gpu> gpus = new ArrayList<>();
  private final List<Device> devices;

  // By the handle of a GPU, or of one of its tiles.
  private final Map<Long, Integer> ordinals = new HashMap<>();

  // By driver. Creating one lets any process of the user trace this one, so it waits for a need.
  private final LazyPerDevice<Long> contexts;
  private final LazyPerDevice<ZeCopier> copiers;

  private record Gpu(int driver, long handle) {}

  ZeDriver(NativeLibrary library, boolean asyncCopies) {
    ze = new Calls(library, BINDING, (calls, status) -> errorName(status));
    ze.start("zeInit", INIT_GPU_ONLY);
    drivers = list("zeDriverGet");
    List<Device> found = new ArrayList<>();
    for (int driver = 0; driver < drivers.length; driver++) {
      for (long handle : list("zeDeviceGet", drivers[driver])) {
        int ordinal = gpus.size();
        gpus.add(new Gpu(driver, handle));
        found.add(describe(ordinal, handle));
        ordinals.put(handle, ordinal);
        if (ze.has("zeDeviceGetSubDevices")) {
          for (long tile : list("zeDeviceGetSubDevices", handle)) {
            ordinals.putIfAbsent(tile, ordinal);
          }
        }
      }
    }
    if (found.isEmpty()) {
      throw ze.noDevice("zeDeviceGet listed none");
    }
    devices = List.copyOf(found);
    contexts = new LazyPerDevice<>(drivers.length, this::newContext);
    copiers =
        new LazyPerDevice<>(
            gpus.size(), i -> new ZeCopier(ze, context(i), gpus.get(i).handle(), asyncCopies));
  }

  private static @Nullable String errorName(int status) {
    return switch (status) {
      case ERROR_DEVICE_LOST -> "ZE_RESULT_ERROR_DEVICE_LOST";
      case ERROR_OUT_OF_HOST_MEMORY -> "ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY";
      case ERROR_OUT_OF_DEVICE_MEMORY -> "ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY";
      case ERROR_UNINITIALIZED -> "ZE_RESULT_ERROR_UNINITIALIZED";
      case ERROR_UNSUPPORTED_FEATURE -> "ZE_RESULT_ERROR_UNSUPPORTED_FEATURE";
      case ERROR_INVALID_ARGUMENT -> "ZE_RESULT_ERROR_INVALID_ARGUMENT";
      case ERROR_UNSUPPORTED_SIZE -> "ZE_RESULT_ERROR_UNSUPPORTED_SIZE";
      default -> null;
    };
  }

  /** Asks for the count, and then for that many handles. */
  private long[] list(String function, Object... parent) {
    int[] count = new int[1];
    Object[] arguments = Arrays.copyOf(parent, parent.length + 2);
    arguments[parent.length] = count;
    arguments[parent.length + 1] = 0L;
    ze.start(function, arguments);
    long[] handles = new long[count[0]];
    if (handles.length > 0) {
      arguments[parent.length + 1] = handles;
      ze.start(function, arguments);
    }
    return Arrays.copyOf(handles, count[0]);
  }

  private Device describe(int ordinal, long handle) {
    byte[] properties = Structs.bytes(ZeStructs.of(DEVICE, DEVICE_SIZE));
    ze.start("zeDeviceGetProperties", handle, properties);
    ByteBuffer pci = ZeStructs.of(PCI, PCI_SIZE);
    String query = "zeDevicePciGetPropertiesExt";
    String address = "";
    if (ze.has(query) && ze.status(query, handle, Structs.bytes(pci)) == 0) {
      address =
          "%04x:%02x:%02x.%x"
              .formatted(
                  pci.getInt(PCI_DOMAIN),
                  pci.getInt(PCI_BUS),
                  pci.getInt(PCI_DEVICE),
                  pci.getInt(PCI_FUNCTION));
    }
    return new Device(ordinal, Gpus.uuid(properties, DEVICE_UUID), address, memoryOf(handle));
  }

  /** A GPU lists one memory for each tile. */
  private long memoryOf(long handle) {
    int[] count = new int[1];
    ze.start("zeDeviceGetMemoryProperties", handle, count, 0L);
    if (count[0] == 0) {
      return 0;
    }
    ByteBuffer all = Structs.of(count[0] * ZeAbi.DEVICE_MEMORY_SIZE);
    for (int i = 0; i < count[0]; i++) {
      all.putInt(i * ZeAbi.DEVICE_MEMORY_SIZE + ZeAbi.STYPE, ZeAbi.DEVICE_MEMORY);
    }
    ze.start("zeDeviceGetMemoryProperties", handle, count, Structs.bytes(all));
    return IntStream.range(0, count[0])
        .mapToLong(i -> all.getLong(i * ZeAbi.DEVICE_MEMORY_SIZE + ZeAbi.DEVICE_MEMORY_TOTAL))
        .sum();
  }

  private long newContext(int driver) {
    long[] context = new long[1];
    byte[] description = Structs.bytes(ZeStructs.of(CONTEXT, CONTEXT_SIZE));
    ze.call("zeContextCreate", drivers[driver], description, context);
    return context[0];
  }

  private long context(int device) {
    Gpus.checkOrdinal(device, gpus.size());
    return contexts.get(gpus.get(device).driver());
  }

  @Override
  public List<Device> devices() {
    return devices;
  }

  @Override
  public @Nullable Allocation find(long pointer) {
    for (int driver = 0; driver < drivers.length && pointer != 0; driver++) {
      long context = contexts.get(driver);
      ByteBuffer memory = ZeStructs.of(MEMORY, MEMORY_SIZE);
      long[] owner = new long[1];
      ze.call("zeMemGetAllocProperties", context, pointer, Structs.bytes(memory), owner);
      boolean shared = memory.getInt(MEMORY_TYPE) == TYPE_SHARED;
      // Shared memory need not belong to a device.
      Integer device =
          shared && owner[0] == 0 ? Integer.valueOf(firstGpuOf(driver)) : ordinals.get(owner[0]);
      if ((shared || memory.getInt(MEMORY_TYPE) == TYPE_DEVICE) && device != null) {
        long[] base = new long[1];
        long[] size = new long[1];
        ze.call("zeMemGetAddressRange", context, pointer, base, size);
        long id = memory.getLong(MEMORY_ID);
        Kind kind =
            shared
                ? Kind.MIGRATING
                : Long.valueOf(id).equals(OURS.get(base[0])) ? Kind.PLAIN : Kind.MAYBE_COMPRESSED;
        return new Allocation(device, base[0], size[0], id, kind);
      }
    }
    return null;
  }

  private int firstGpuOf(int driver) {
    return gpus.stream().map(Gpu::driver).toList().indexOf(driver);
  }

  @Override
  public boolean prepareForRdma(Allocation allocation) {
    // Level Zero has no such setting.
    return true;
  }

  @Override
  public Dmabuf exportDmabuf(Allocation first, long address, long length) {
    Gpus.checkOneAllocation(first, address, length);
    int fd;
    try (Memory export = ZeStructs.extension(EXPORT, EXPORT_SIZE)) {
      export.setInt(EXPORT_FLAGS, DMA_BUF);
      export.setInt(EXPORT_FD, -1);
      byte[] memory = ZeStructs.chained(MEMORY, MEMORY_SIZE, export);
      long context = context(first.device());
      Object[] arguments = {context, first.base(), memory, new long[1]};
      int status = ze.status("zeMemGetAllocProperties", arguments);
      if (status != 0 && status != ERROR_UNSUPPORTED_FEATURE) {
        throw ze.failure(status, "zeMemGetAllocProperties", arguments);
      }
      if (status != 0 || export.getInt(EXPORT_FD) < 0) {
        throw notExportable(first, "the driver gave no dma-buf");
      }
      // The driver keeps this descriptor, and hands it out again.
      fd = Libc.duplicate(export.getInt(EXPORT_FD), "the driver's dma-buf descriptor");
    }
    long held = Libc.sizeOf(fd);
    long most = Ranges.roundUp(first.size(), first.size() < LARGE_PAGE ? SMALL_PAGE : LARGE_PAGE);
    if (held < first.size() || (held > most && first.kind() != Kind.PLAIN)) {
      Libc.close(fd);
      throw notExportable(
          first, "its dma-buf has " + held + " bytes, as a pool's would, so its offset is unknown");
    }
    return new Dmabuf(fd, address - first.base());
  }

  private static RdmaException notExportable(Allocation allocation, String why) {
    return new RdmaException(
        Reason.UNSUPPORTED,
        ("the allocation of %s bytes at 0x%x cannot be exported (%s): allocate it with a"
                + " ze_external_memory_export_desc_t")
            .formatted(allocation.size(), allocation.base(), why));
  }

  @Override
  public List<String> peerMemorySigns() {
    return List.of();
  }

  @Override
  public long allocate(int device, long size) {
    try (Memory export = ZeStructs.extension(EXPORTABLE, EXPORTABLE_SIZE)) {
      export.setInt(EXPORTABLE_FLAGS, DMA_BUF);
      long base = allocate(device, size, export);
      try {
        OURS.put(base, requireNonNull(find(base)).bufferId());
        return base;
      } catch (Throwable e) {
        Teardown.undo(e, () -> free(device, base));
        throw e;
      }
    }
  }

  private long allocate(int device, long size, Memory extension) {
    long context = context(device);
    byte[] description = ZeStructs.chained(ALLOC, ALLOC_SIZE, extension);
    long alignment = Libc.pageSize();
    long[] base = new long[1];
    long gpu = gpus.get(device).handle();
    ze.call("zeMemAllocDevice", context, description, size, alignment, gpu, base);
    return base[0];
  }

  @Override
  public void free(int device, long pointer) {
    OURS.remove(pointer);
    ze.call("zeMemFree", context(device), pointer);
  }

  @Override
  public void copyToDevice(int device, long pointer, long hostAddress, long length) {
    copiers.get(device).copy(pointer, hostAddress, length);
  }

  @Override
  public void copyToHost(int device, long hostAddress, long pointer, long length) {
    copiers.get(device).copy(hostAddress, pointer, length);
  }

  @Override
  public byte[] exportHandle(Allocation allocation) {
    return new byte[HANDLE_SIZE];
  }

  @Override
  public long openHandle(int device, byte[] handle, long size, @Nullable Dmabuf dmabuf) {
    if (dmabuf == null) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "Level Zero memory is opened through its dma-buf, and the exporter has none");
    }
    // Every dma-buf exported here starts at its allocation's base.
    try (Memory source = ZeStructs.extension(IMPORT, IMPORT_SIZE)) {
      source.setInt(IMPORT_FLAGS, DMA_BUF);
      // Intel's driver closes the descriptor from release 26.14 on, and no call tells which this
      // is.
      // A high number, one import at a time, is not given to the same dma-buf again before the
      // check.
      synchronized (IMPORT_TURN) {
        int lent = Libc.duplicate(dmabuf.fd(), "a dma-buf for the driver", HIGH_DESCRIPTOR);
        try {
          source.setInt(IMPORT_FD, lent);
          return allocate(device, size, source);
        } finally {
          if (Libc.isSameFile(lent, dmabuf.fd())) {
            Libc.close(lent);
          }
        }
      }
    }
  }

  @Override
  public void closeHandle(int device, long base) {
    free(device, base);
  }

  @Override
  public void close() {
    copiers.close((device, copier) -> copier.close());
    contexts.close((driver, context) -> ze.call("zeContextDestroy", context));
  }
}
