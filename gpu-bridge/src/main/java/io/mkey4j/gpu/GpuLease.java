package io.mkey4j.gpu;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Registration;
import io.mkey4j.verbs.Access;

/** The use of a cached key to GPU memory. Its iova is the device pointer. */
public interface GpuLease extends Lease {
  /** As {@link Registration#grant}. It closes with this lease. */
  @Override
  Grant grant(long offset, long length, Access access);
}
