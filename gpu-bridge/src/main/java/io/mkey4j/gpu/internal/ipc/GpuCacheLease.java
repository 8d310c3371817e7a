package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuLease;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.Access;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link GpuLease}. It keeps an imported mapping open under its key. */
public final class GpuCacheLease implements GpuLease, ForeignKeys.WrappedLease {

  private final Lease lease;
  private final @Nullable AtomicReference<IpcHandleCache.@Nullable Entry> mapping;

  /** Around a lease whose memory needs no keeping. */
  public GpuCacheLease(Lease lease) {
    this(lease, null);
  }

  private GpuCacheLease(Lease lease, IpcHandleCache.@Nullable Entry mapping) {
    this.lease = lease;
    this.mapping = mapping == null ? null : new AtomicReference<>(mapping);
  }

  /** Takes over the caller's reference on {@code mapping}, even if this fails. */
  public static GpuLease acquire(
      ForeignKeys keys,
      long address,
      long length,
      Access access,
      IpcHandleCache.@Nullable Entry mapping) {
    try {
      return new GpuCacheLease(keys.cache().acquire(address, length, access), mapping);
    } catch (Throwable e) {
      if (mapping != null) {
        mapping.release();
      }
      throw e;
    }
  }

  @Override
  public Grant grant(long offset, long length, Access access) {
    return lease.grant(offset, length, access);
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
    try {
      lease.close();
    } finally {
      IpcHandleCache.Entry held = mapping == null ? null : mapping.getAndSet(null);
      if (held != null) {
        held.release();
      }
    }
  }

  @Override
  public Lease cached() {
    return lease;
  }

  @Override
  public String toString() {
    return lease.toString();
  }
}
