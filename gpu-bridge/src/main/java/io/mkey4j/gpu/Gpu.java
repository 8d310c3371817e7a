package io.mkey4j.gpu;

import io.mkey4j.verbs.RdmaException;
import java.util.List;
import java.util.UUID;

/**
 * One GPU, as a {@link GpuBridge} sees it.
 *
 * <p>It is for calling, not implementing: releases add methods. The simulator is the test double.
 */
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

  /**
   * A start-up step for CUDA's VMM and pool memory: it makes every synchronous copy in this GPU's
   * primary context wait until a card can read its bytes. Call it before other threads use the GPU,
   * against whose work the driver may deadlock. Without it, or {@code gpu.cuda.synchronized=yes},
   * such memory gets no key. For other vendors it does nothing.
   *
   * @throws RdmaException with {@code UNSUPPORTED} before CUDA 12.1
   */
  void prepareForRdma();

  /**
   * Makes the RDMA writes to this GPU whose completion has been seen visible to its running
   * kernels.
   *
   * @throws RdmaException with {@code UNSUPPORTED} if the driver cannot, and what to do instead
   */
  void flushRemoteWrites();
}
