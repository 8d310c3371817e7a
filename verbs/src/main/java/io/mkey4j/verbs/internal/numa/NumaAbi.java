package io.mkey4j.verbs.internal.numa;

import io.mkey4j.verbs.internal.ffi.InC;

/** Constants of memory policies. libc has no wrappers for their calls. */
@InC.Headers("linux/mempolicy.h")
final class NumaAbi {
  @InC("MPOL_DEFAULT")
  static final int MPOL_DEFAULT = 0;

  @InC("MPOL_PREFERRED")
  static final int MPOL_PREFERRED = 1;

  @InC("MPOL_BIND")
  static final int MPOL_BIND = 2;

  @InC("MPOL_MODE_FLAGS")
  static final int MPOL_MODE_FLAGS = 7 << 13;

  @InC("MPOL_LOCAL")
  static final int MPOL_LOCAL = 4;

  @InC("MPOL_F_NODE")
  static final int MPOL_F_NODE = 1;

  @InC("MPOL_F_ADDR")
  static final int MPOL_F_ADDR = 2;

  private NumaAbi() {}
}
