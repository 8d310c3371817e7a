package io.mkey4j.verbs.internal.ibv;

import static io.mkey4j.verbs.internal.ibv.VerbsAbi.*;

import com.sun.jna.Native;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.DeviceAttributes;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Shortage;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;

/** A protection domain of libibverbs. */
public final class VerbsPd implements Pd {
  private final long pd;
  private final long context;
  private final boolean owned;
  private final String name;
  private final DeviceAttributes attributes;
  private final AtomicBoolean closed = new AtomicBoolean();
  private volatile int forcedFlags;

  private VerbsPd(long pd, long context, boolean owned) {
    this.pd = pd;
    this.context = context;
    this.owned = owned;
    this.name = VerbsDevices.nameOf(device());
    this.attributes = query(context);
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

  /** The {@code struct ibv_device_attr} of a context. */
  public static ByteBuffer queryDevice(long context) {
    ByteBuffer attr = Structs.of(ATTR_SIZE);
    Ibv.check(Ibv.ibv_query_device(context, Structs.bytes(attr)), "ibv_query_device");
    return attr;
  }

  private static DeviceAttributes query(long context) {
    ByteBuffer attr = queryDevice(context);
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
      throw Errno.failure(
          "ibv_reg_mr_iova2(address=0x%x, length=%s, iova=0x%x, access=0x%x)"
              .formatted(address, length, iova, flags),
          errno);
    }
    return VerbsMr.of(mr);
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
      throw Errno.failure(
          "ibv_reg_dmabuf_mr(offset=0x%x, length=%s, iova=0x%x, access=0x%x)"
              .formatted(offset, length, iova, flags),
          errno);
    }
    return VerbsMr.of(mr);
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
        .filter(port -> queryPort(this, port).getInt(PORT_STATE) == PORT_ACTIVE)
        .boxed()
        .toList();
  }

  /** The {@code struct ibv_port_attr} of a port. */
  public static ByteBuffer queryPort(Pd pd, int port) {
    ByteBuffer attr = Structs.of(PORT_SIZE);
    Ibv.check(
        Ibv.ibv_query_port(pd.ibvContext(), (byte) port, Structs.bytes(attr)), "ibv_query_port");
    return attr;
  }

  @Override
  public void close() {
    if (owned && closed.compareAndSet(false, true)) {
      int errno = Ibv.ibv_dealloc_pd(pd);
      if (errno == LibcAbi.EBUSY) {
        // Closing the context would turn the application's next use of its queue pair into a crash.
        closed.set(false);
        throw Errno.failure(
            "the protection domain of "
                + name
                + " stays allocated, because queue pairs or memory regions still use it; destroy"
                + " them first: ibv_dealloc_pd",
            errno);
      }
      Ibv.ibv_close_device(context);
      Ibv.check(errno, "ibv_dealloc_pd");
    }
  }

  private void checkOpen() {
    if (closed.get()) {
      throw new IllegalStateException("the protection domain of " + name + " is closed");
    }
  }

  private static final class VerbsMr implements Mr {
    private final long mr;
    private final int lkey;
    private final int rkey;

    static Mr of(long mr) {
      try {
        return new VerbsMr(mr);
      } catch (Throwable e) {
        Ibv.ibv_dereg_mr(mr);
        throw e;
      }
    }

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
      Ibv.check(Ibv.ibv_dereg_mr(mr), "ibv_dereg_mr");
    }
  }
}
