package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuLease;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link GpuLease}. It keeps an imported mapping open under its key. */
public final class DeviceLease extends BackedLease implements GpuLease {
  private final @Nullable Node mapping;

  /** Takes the place of a new lease from the cache. */
  public DeviceLease(Lease cached, @Nullable Node mapping) {
    super(BackedLease.of(cached));
    this.mapping = mapping;
  }

  /** Takes over the caller's reference on {@code mapping}, even if this fails. */
  public static GpuLease acquire(
      ForeignKeys keys, long address, long length, Access access, @Nullable Node mapping) {
    try {
      return new DeviceLease(keys.cache().acquire(address, length, access), mapping);
    } catch (Throwable e) {
      if (mapping != null) {
        mapping.releaseAndClose();
      }
      throw e;
    }
  }

  @Override
  protected void deallocate() {
    super.deallocate();
    if (mapping != null) {
      mapping.releaseAndClose();
    }
  }
}
