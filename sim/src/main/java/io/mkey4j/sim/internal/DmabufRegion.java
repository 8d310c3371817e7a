package io.mkey4j.sim.internal;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;

/** A region over a dma-buf, which the model reaches through a mapping of its own. */
record DmabufRegion(Mr region, long mapping, long size) implements Mr {
  private static final long MARK_UNIT = 4096;

  static Mr register(SimPd pd, int fd, long offset, long length, long iova, int flags) {
    if (!pd.hca.specification().dmabuf()) {
      throw Errno.failure("ibv_reg_dmabuf_mr", EOPNOTSUPP);
    }
    // The GPU stand-in marks a descriptor for some pages of a file by its position: see its
    // core_export_pages. A real dma-buf has no position.
    long mark = Libc.positionOf(fd);
    boolean part = mark >> 62 == 1;
    if (part && offset + length > (mark & Integer.MAX_VALUE) * MARK_UNIT) {
      throw Errno.failure("ibv_reg_dmabuf_mr", LibcAbi.EINVAL);
    }
    long origin = part ? (mark >> 31 & Integer.MAX_VALUE) * MARK_UNIT : 0;
    long lead = offset % Libc.pageSize();
    int protection = PROT_READ | (Right.LOCAL_WRITE.in(flags) ? PROT_WRITE : 0);
    long mapping = Libc.mmap(0, lead + length, protection, MAP_SHARED, fd, origin + offset - lead);
    try {
      return new DmabufRegion(
          pd.registerAtAnyIova(mapping + lead, length, iova, flags), mapping, lead + length);
    } catch (Throwable e) {
      Libc.munmap(mapping, lead + length);
      throw e;
    }
  }

  @Override
  public int lkey() {
    return region.lkey();
  }

  @Override
  public int rkey() {
    return region.rkey();
  }

  @Override
  public void release() {
    region.release();
    Libc.munmap(mapping, size);
  }
}
