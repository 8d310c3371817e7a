package io.mkey4j.verbs;

import io.mkey4j.verbs.internal.ibv.VerbsPd;

/**
 * The protection domain (PD) that keys and queue pairs must share. Instances come from this
 * library; applications do not implement it.
 */
public interface ProtectionDomain {
  /**
   * Wraps a PD that other code allocated. It is never freed by mkey4j, and must outlive every key
   * domain on it.
   *
   * @param ibvPd a live {@code struct ibv_pd *}
   * @throws IllegalArgumentException if the pointer is null or does not lead to a verbs device
   */
  static ProtectionDomain borrow(long ibvPd) {
    return VerbsPd.borrow(ibvPd);
  }

  /** The device's name, such as {@code mlx5_0}. */
  String deviceName();

  /**
   * The {@code struct ibv_pd *}, on which a transport creates its queue pairs.
   *
   * @throws IllegalStateException if the PD is closed or simulated
   */
  long ibvPd();

  /**
   * The {@code struct ibv_context *} of the PD.
   *
   * @throws IllegalStateException if the PD is closed or simulated
   */
  long ibvContext();
}
