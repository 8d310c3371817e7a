package io.mkey4j.sim.internal;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import io.mkey4j.sim.RegionHook;
import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.command.Specification;
import io.mkey4j.sim.internal.host.Faults;
import io.mkey4j.sim.internal.host.HostMemory;
import io.mkey4j.sim.internal.host.Replacement;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.util.Ranges;

/** The kernel's part: registering and releasing memory regions. */
public final class SimKernel {
  private static final int MW_BIND = 0x10;
  // The rights, window binding, zero-based, hugetlb and the optional range; not on-demand paging.
  private static final int KNOWN_FLAGS = 0xf | MW_BIND | 0x20 | 0x80 | 0x3ff00000;
  private static final int ON_DEMAND = 0x40;
  private static final long MAX_PAGES = 0xffffffffL;

  private final Specification specification;
  private final KeyTable keys;
  private final Faults faults = new Faults();
  private volatile RegionHook onRegister = (address, length) -> 0;
  private volatile RegionHook onRelease = (address, length) -> 0;
  private long pinned;

  SimKernel(Specification specification, KeyTable keys) {
    this.specification = specification;
    this.keys = keys;
  }

  public Faults faults() {
    return faults;
  }

  public void onRegister(RegionHook hook) {
    onRegister = hook;
  }

  public void onRelease(RegionHook hook) {
    onRelease = hook;
  }

  public synchronized long pinnedBytes() {
    return pinned;
  }

  Mr register(SimPd pd, long address, long length, long iova, int flags) {
    Region region = new Region(pd, address, length, iova, flags);
    int errno = onRegister.call(address, length);
    if (errno == 0) {
      errno = faults.next();
    }
    if (errno == 0) {
      errno = isValid(region, flags) ? pin(region) : EINVAL;
    }
    if (errno != 0) {
      throw Errno.failure(
          "ibv_reg_mr_iova2(address=0x%x, length=%s, iova=0x%x, access=0x%x)"
              .formatted(address, length, iova, flags),
          errno);
    }
    return region;
  }

  void release(Region region) {
    int errno = keys.isLive(region) ? onRelease.call(region.address, region.length) : 0;
    // Linux answers so only for a device that has gone (ibv_open_device(3)).
    if (errno == LibcAbi.EIO) {
      region.pd.hca.lose();
    }
    region.pd.loss().checkFreed(errno, "ibv_dereg_mr");
    remove(region);
  }

  /** Returns 0 or an errno. Only an on-demand region's own lkey will do. */
  int prefetch(SimPd pd, int lkey, long iova, int length, boolean write) {
    if (!(keys.find(lkey) instanceof Region region) || !region.pd.equals(pd) || !onDemand(region)) {
      return EINVAL;
    }
    if (write && !Right.LOCAL_WRITE.in(region.access)) {
      return EPERM;
    }
    long offset = iova - region.start;
    boolean inside = offset >= 0 && offset <= region.length - length;
    return inside && HostMemory.populate(region.address + offset, length, write) ? 0 : EFAULT;
  }

  private static boolean onDemand(Region region) {
    return (region.access & ON_DEMAND) != 0;
  }

  void remove(Key key) {
    synchronized (keys) {
      if (!key.pd.isLost()) {
        discard(key);
      }
    }
  }

  void discard(Key key) {
    if (keys.remove(key) && key instanceof Region region) {
      refund(onDemand(region) ? 0 : span(region));
    }
  }

  private boolean isValid(Region region, int flags) {
    long page = Libc.pageSize();
    boolean atomic = Right.REMOTE_ATOMIC.in(flags);
    if ((flags & ~(KNOWN_FLAGS | (specification.onDemandPaging() ? ON_DEMAND : 0))) != 0
        || (atomic && !specification.atomics())
        || ((atomic || Right.REMOTE_WRITE.in(flags)) && !Right.LOCAL_WRITE.in(flags))
        || ((region.address - region.start) & (page - 1)) != 0
        || region.length <= 0
        || region.length > specification.maxMrSize()
        || Ranges.wraps(region.address, region.length + page)
        || Long.divideUnsigned(span(region), page) > MAX_PAGES) {
      return false;
    }
    // UCX relaxes every region on such firmware (ib_md.h, relaxed_order_required). That a strict
    // one fails, and how, is inferred.
    if (specification.relaxedOnly() && (flags & VerbsAbi.ACCESS_RELAXED_ORDERING) == 0) {
      return false;
    }
    // libibverbs calls madvise on the range (memory.c), which cannot split a page of hugetlbfs.
    long first = Ranges.roundDown(region.address, page);
    long end = first + span(region);
    return first % specification.forkPageAt(first) == 0
        && end % specification.forkPageAt(end - 1) == 0;
  }

  // In the kernel's order: the charge, the pages, and last a key from firmware.
  private int pin(Region region) {
    if (onDemand(region)) {
      return keys.add(region, 0, 0) ? 0 : ENOMEM;
    }
    long span = span(region);
    if (!charge(span)) {
      return specification.memlock() == 0 ? EPERM : ENOMEM;
    }
    boolean added = false;
    try {
      boolean write = (region.access & (Right.LOCAL_WRITE.bit | MW_BIND)) != 0;
      boolean usable =
          specification.faultPages()
              ? HostMemory.populate(region.address, region.length, write)
              : HostMemory.isMapped(region.address, region.length, write);
      if (!usable) {
        return EFAULT;
      }
      region.watched = specification.faultPages() && Libc.isResident(region.address);
      if (region.watched && specification.markMappings()) {
        Replacement.mark(region.address, region.length);
      }
      added = keys.add(region, 0, 0);
      return added ? 0 : ENOMEM;
    } finally {
      if (!added) {
        refund(span);
      }
    }
  }

  private synchronized boolean charge(long bytes) {
    if (bytes > specification.memlock() - pinned) {
      return false;
    }
    pinned += bytes;
    return true;
  }

  private synchronized void refund(long bytes) {
    pinned -= bytes;
  }

  /** The bytes of the whole pages that hold the region. */
  private static long span(Region region) {
    long page = Libc.pageSize();
    return Ranges.roundUp(region.address + region.length, page)
        - Ranges.roundDown(region.address, page);
  }
}
