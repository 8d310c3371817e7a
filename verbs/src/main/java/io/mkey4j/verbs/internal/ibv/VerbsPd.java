package io.mkey4j.verbs.internal.ibv;

import static io.mkey4j.verbs.internal.ibv.VerbsAbi.*;
import static java.util.Objects.requireNonNull;

import com.sun.jna.Native;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.DeviceAttributes;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.seam.Traffic;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;

/** A protection domain of libibverbs. */
public final class VerbsPd implements Pd {
  private static final int ALIBABA = 0x1ded;

  private final long pd;
  private final long context;
  private final boolean owned;
  private final String name;
  private final DeviceAttributes attributes;
  private final AtomicBoolean closed = new AtomicBoolean();
  private final DeviceLoss loss;
  private final Traffic traffic = new Traffic();
  private final AtomicReference<PathOptions> path = new AtomicReference<>(PathOptions.ANY);

  // The PD itself, and each object in its context. A lost device does not refuse to free a PD that
  // is in use.
  private final AtomicLong users = new AtomicLong(1);
  private volatile int forcedFlags;

  private VerbsPd(long pd, long context, boolean owned) {
    this.pd = pd;
    this.context = context;
    this.owned = owned;
    this.name = VerbsDevices.nameOf(device());
    this.loss = new DeviceLoss(name, this::answersAsLost);
    this.attributes = query(queryDevice());
  }

  /** Allocates a PD, and takes over the context even if that fails. */
  static Pd allocate(long context) {
    try {
      return new VerbsPd(Ibv.made(Ibv.ibv_alloc_pd(context), "ibv_alloc_pd"), context, true);
    } catch (Throwable e) {
      Ibv.ibv_close_device(context);
      throw e;
    }
  }

  public static Pd borrow(long pd) {
    long context = follow(pd, pd + PD_CONTEXT);
    long device = follow(pd, context + CONTEXT_DEVICE);
    follow(pd, device + DEVICE_DEV_NAME);
    if (!Structs.stringAt(device + DEVICE_DEV_NAME).startsWith("uverbs")) {
      throw notAPd(pd);
    }
    Ibv.LIBRARY.require();
    return new VerbsPd(pd, context, false);
  }

  // A wrong pointer from the caller must not crash the JVM.
  private static long follow(long pd, long address) {
    if (address <= 0
        || address % Long.BYTES != 0
        || Mappings.problem(address, Long.BYTES, false).isPresent()) {
      throw notAPd(pd);
    }
    Libc.LIBRARY.require();
    return Structs.pointerAt(address);
  }

  private static IllegalArgumentException notAPd(long pd) {
    return new IllegalArgumentException(
        "0x%x is not a struct ibv_pd *: it does not lead to a verbs device".formatted(pd));
  }

  /** The {@code struct ibv_device_attr}. */
  public ByteBuffer queryDevice() {
    ByteBuffer attr = Structs.of(ATTR_SIZE);
    loss.check(Ibv.ibv_query_device(ibvContext(), Structs.bytes(attr)), "ibv_query_device");
    return attr;
  }

  private static DeviceAttributes query(ByteBuffer attr) {
    long maxMrSize = attr.getLong(ATTR_MAX_MR_SIZE);
    return new DeviceAttributes(
        Structs.string(attr, ATTR_FW_VER),
        attr.getInt(ATTR_VENDOR_ID),
        attr.getInt(ATTR_VENDOR_PART_ID),
        maxMrSize < 0 ? Long.MAX_VALUE : maxMrSize,
        attr.getInt(ATTR_MAX_MR),
        attr.getInt(ATTR_ATOMIC_CAP) != ATOMIC_NONE,
        Byte.toUnsignedInt(attr.get(ATTR_PHYS_PORT_CNT)));
  }

  /** The {@code struct ibv_device *}. */
  public long device() {
    return Structs.pointerAt(ibvContext() + CONTEXT_DEVICE);
  }

  @Override
  public String deviceName() {
    return name;
  }

  @Override
  public long ibvPd() {
    checkOpen();
    return pd;
  }

  @Override
  public long ibvContext() {
    checkOpen();
    return context;
  }

  @Override
  public DeviceAttributes attributes() {
    return attributes;
  }

  @Override
  public Traffic traffic() {
    return traffic;
  }

  @Override
  public DeviceLoss loss() {
    return loss;
  }

  @Override
  public PathOptions path() {
    return requireNonNull(path.get());
  }

  @Override
  public void choosePath(PathOptions chosen) {
    path.updateAndGet(chosen::or);
  }

  // alibaba/elastic-rdma-drivers, kernel/src/erdma_verbs.c, erdma_reg_user_mr.
  @Override
  public Optional<String> addedRights() {
    Path mode = SystemFiles.sysfs("module/erdma/parameters/compat_mode");
    return attributes.vendorId() == ALIBABA && SystemFiles.line(mode).equals("Y")
        ? Optional.of("its driver adds remote write to every memory region while " + mode + " is Y")
        : Optional.empty();
  }

  @Override
  public int numaNode() {
    // A sub-function has no node of its own, and lies below its PCI function.
    for (String folder : List.of("device", "device/..")) {
      String node = SystemFiles.line(sysfs(folder + "/numa_node"));
      if (node.matches("[0-9]{1,4}")) {
        return Integer.parseInt(node);
      }
    }
    return -1;
  }

  /** One of the device's files. */
  public Path sysfs(String file) {
    return SystemFiles.sysfs("class/infiniband", name, file);
  }

  /** Keeps the context allocated for a new object, until {@link #freed}. */
  public void made() {
    users.incrementAndGet();
  }

  /** Checks the call that frees such an object. */
  public void freed(int errno, String call) {
    loss.checkFreed(errno, call);
    dropUser();
  }

  @Override
  public Memlock memlock() {
    return Memlock.ofThisProcess();
  }

  @Override
  public boolean limitsMemlock() {
    return Libc.memlockLimit() != Memlock.UNLIMITED;
  }

  @Override
  public boolean competesWith(Pd other, Shortage shortage) {
    return other instanceof VerbsPd
        && (shortage != Shortage.KEYS || name.equals(other.deviceName()));
  }

  @Override
  public boolean faultsPages() {
    return true;
  }

  @Override
  public boolean forkProtection() {
    // These switch it on even where libibverbs then reports it as unneeded.
    if (System.getenv("RDMAV_FORK_SAFE") != null || System.getenv("IBV_FORK_SAFE") != null) {
      return true;
    }
    long query = Ibv.LIBRARY.optionalSymbol("ibv_is_fork_initialized");
    return query != 0 && Structs.function(query).invokeInt(new Object[0]) == FORK_ENABLED;
  }

  @Override
  public long forkPageSize(long address, long length) {
    return forkProtection() ? Mappings.largestPage(address, length) : Libc.pageSize();
  }

  @Override
  public void relaxEveryRegion() {
    forcedFlags = VerbsAbi.ACCESS_RELAXED_ORDERING;
  }

  @Override
  public Mr register(long address, long length, long iova, int flags) {
    long mr = Ibv.ibv_reg_mr_iova2(ibvPd(), address, length, iova, flags | forcedFlags);
    if (mr == 0) {
      int errno = Native.getLastError();
      throw loss.failure(
          "ibv_reg_mr_iova2(address=0x%x, length=%s, iova=0x%x, access=0x%x)"
              .formatted(address, length, iova, flags),
          errno);
    }
    return regionOf(mr);
  }

  @Override
  public Mr registerDmabuf(int fd, long offset, long length, long iova, int flags) {
    long function = Ibv.LIBRARY.optionalSymbol("ibv_reg_dmabuf_mr");
    if (function == 0) {
      throw Errno.failure("ibv_reg_dmabuf_mr, which needs rdma-core 34,", LibcAbi.EOPNOTSUPP);
    }
    long mr =
        Structs.function(function)
            .invokeLong(new Object[] {ibvPd(), offset, length, iova, fd, flags | forcedFlags});
    if (mr == 0) {
      int errno = Native.getLastError();
      throw loss.failure(
          "ibv_reg_dmabuf_mr(offset=0x%x, length=%s, iova=0x%x, access=0x%x)"
              .formatted(offset, length, iova, flags),
          errno);
    }
    return regionOf(mr);
  }

  @Override
  public int onDemandOperations() {
    return Paging.operations(ibvContext());
  }

  @Override
  public void prefetch(int lkey, long iova, int length, boolean write) {
    Paging.prefetch(this, lkey, iova, length, write);
  }

  @Override
  public List<Integer> activePorts() {
    return IntStream.rangeClosed(1, attributes.ports())
        .filter(port -> queryPort(port).getInt(PORT_STATE) == PORT_ACTIVE)
        .boxed()
        .toList();
  }

  /** The {@code struct ibv_port_attr} of a port. */
  public ByteBuffer queryPort(int port) {
    ByteBuffer attr = Structs.of(PORT_SIZE);
    loss.check(
        Ibv.ibv_query_port(ibvContext(), (byte) port, Structs.bytes(attr)), "ibv_query_port");
    return attr;
  }

  @Override
  public void close() {
    if (owned && closed.compareAndSet(false, true)) {
      int errno = Ibv.ibv_dealloc_pd(pd);
      if (errno == LibcAbi.EBUSY && !loss.probe()) {
        // Closing the context would turn the application's next use of its queue pair into a crash.
        closed.set(false);
        throw Errno.failure(
            "the protection domain of "
                + name
                + " stays allocated, because queue pairs or memory regions still use it; destroy"
                + " them first: ibv_dealloc_pd",
            errno);
      }
      try {
        loss.checkFreed(errno, "ibv_dealloc_pd");
      } finally {
        dropUser();
      }
    }
  }

  private void dropUser() {
    if (users.decrementAndGet() == 0) {
      Ibv.ibv_close_device(context);
    }
  }

  private boolean answersAsLost() {
    if (users.getAndUpdate(count -> count == 0 ? 0 : count + 1) == 0) {
      return false;
    }
    try {
      return DeviceLoss.isSign(Ibv.ibv_query_port(context, (byte) 1, new byte[PORT_SIZE]));
    } finally {
      dropUser();
    }
  }

  private Mr regionOf(long mr) {
    try {
      Mr region = new VerbsMr(mr);
      made();
      return region;
    } catch (Throwable e) {
      Ibv.ibv_dereg_mr(mr);
      throw e;
    }
  }

  private void checkOpen() {
    if (closed.get()) {
      throw new IllegalStateException("the protection domain of " + name + " is closed");
    }
  }

  private final class VerbsMr implements Mr {
    private final long mr;
    private final int lkey;
    private final int rkey;

    private VerbsMr(long mr) {
      this.mr = mr;
      // One native read for both: they are neighbours, and both platforms are little-endian.
      long keys = Structs.pointerAt(mr + MR_LKEY);
      this.lkey = (int) keys;
      this.rkey = (int) (keys >>> ((MR_RKEY - MR_LKEY) * Byte.SIZE));
    }

    @Override
    public int lkey() {
      return lkey;
    }

    @Override
    public int rkey() {
      return rkey;
    }

    @Override
    public void release() {
      freed(Ibv.ibv_dereg_mr(mr), "ibv_dereg_mr");
    }
  }
}
