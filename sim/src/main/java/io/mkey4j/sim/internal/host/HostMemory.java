package io.mkey4j.sim.internal.host;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Mappings;

/** Checks this process's memory through the kernel, so that a bad address is only an error. */
public final class HostMemory {

  private HostMemory() {}

  /** Faults the range in. Returns false if it is not mapped with that protection. */
  public static boolean populate(long address, long length, boolean write) {
    int advice = write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (Libc.madvise(address, length, advice) == 0) {
      return true;
    }
    // Only a kernel that lacks the advice (before Linux 5.14) refuses it for an empty range.
    return Libc.madvise(0, 0, advice) != 0 && isMapped(address, length, write);
  }

  public static boolean isMapped(long address, long length, boolean write) {
    return Mappings.problem(address, length, write).isEmpty();
  }
}
