package io.mkey4j.gpu;

/** A device allocation, or one mapped segment of a virtual reservation. Immutable. */
public interface GpuAllocation {
  /** Where it is. */
  Gpu gpu();

  /** The device pointer to its first byte. */
  long address();

  /** The number of bytes. */
  long length();

  /** The driver's number for it, which a later allocation at the same address does not get. */
  long bufferId();
}
