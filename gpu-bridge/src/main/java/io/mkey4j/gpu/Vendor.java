package io.mkey4j.gpu;

import java.util.Locale;

/**
 * A GPU interface. {@code toString} gives the name in lower case, as settings and flags spell it.
 */
public enum Vendor {
  /** NVIDIA's driver API. */
  CUDA,
  /** AMD's HIP runtime, 5.6 or later. */
  HIP,
  /** Intel's Level Zero. */
  ZE;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
