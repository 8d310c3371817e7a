package io.mkey4j.verbs.internal.numa;

import io.mkey4j.verbs.internal.ffi.InC;

/** The numbers of system calls on aarch64. */
@InC.Headers(value = "sys/syscall.h", x86 = false)
final class ArmCalls {
  @InC("SYS_get_mempolicy")
  static final int GET_MEMPOLICY = 236;

  @InC("SYS_set_mempolicy")
  static final int SET_MEMPOLICY = 237;

  @InC("SYS_getcpu")
  static final int GETCPU = 168;

  private ArmCalls() {}
}
