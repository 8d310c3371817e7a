package io.mkey4j.gpu;

import io.mkey4j.ksm.Lease;

/** The use of a cached key to GPU memory. Its iova is the device pointer. */
public interface GpuLease extends Lease {}
