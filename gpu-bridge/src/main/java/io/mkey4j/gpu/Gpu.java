package io.mkey4j.gpu;

import java.util.List;
import java.util.UUID;

/** One GPU, as a {@link GpuBridge} sees it. */
public interface Gpu {
  /** Whose it is. */
  Vendor vendor();

  /** Its number in this process. */
  int ordinal();

  /** Its identity across processes. */
  UUID uuid();

  /** As sysfs spells it, {@code 0000:3b:00.0}; empty if the driver does not say. */
  String pciAddress();

  /** The host's RDMA devices, nearest first. */
  List<NearbyCard> nearbyCards();

  /** Allocates device memory, which is not zeroed. */
  GpuBuffer allocate(long length);
}
