package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuLease;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Teardown;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link GpuLease}. It keeps an imported mapping open under its key. */
public final class GpuCacheLease implements GpuLease {
  private final ForeignKeys keys;
  private final Lease lease;
  private final IpcHandleCache.@Nullable Entry mapping;
  private ForeignKeys.@Nullable Grants grants;
  private boolean closed;

  private GpuCacheLease(ForeignKeys keys, Lease lease, IpcHandleCache.@Nullable Entry mapping) {
    this.keys = keys;
    this.lease = lease;
    this.mapping = mapping;
  }

  /** Takes over the caller's reference on {@code mapping}, even if this fails. */
  public static GpuLease acquire(
      ForeignKeys keys,
      long address,
      long length,
      Access access,
      IpcHandleCache.@Nullable Entry mapping) {
    try {
      return new GpuCacheLease(keys, keys.cache().acquire(address, length, access), mapping);
    } catch (RuntimeException e) {
      if (mapping != null) {
        mapping.release();
      }
      throw e;
    }
  }

  @Override
  public Grant grant(long offset, long length, Access access) {
    return grants().grant(offset, length, access);
  }

  @Override
  public long iova() {
    return lease.iova();
  }

  @Override
  public long length() {
    return lease.length();
  }

  @Override
  public int lkey() {
    return lease.lkey();
  }

  @Override
  public int rkey() {
    return lease.rkey();
  }

  @Override
  public Access access() {
    return lease.access();
  }

  @Override
  public void close() {
    ForeignKeys.Grants open;
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
      open = grants;
    }
    Teardown.all(
        open == null ? () -> {} : open::close,
        lease::close,
        mapping == null ? () -> {} : mapping::release);
  }

  @Override
  public String toString() {
    return lease.toString();
  }

  private synchronized ForeignKeys.Grants grants() {
    if (closed) {
      throw new IllegalStateException(this + " is closed");
    }
    if (grants == null) {
      grants = keys.grantsOver(lease);
    }
    return grants;
  }
}
