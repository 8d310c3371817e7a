package io.mkey4j.verbs.internal.numa;

import io.mkey4j.verbs.internal.ffi.InC;

/** The numbers of system calls on x86-64. */
@InC.Headers(value = "sys/syscall.h", aarch64 = false)
final class X86Calls {
  @InC("SYS_get_mempolicy")
  static final int GET_MEMPOLICY = 239;

  @InC("SYS_set_mempolicy")
  static final int SET_MEMPOLICY = 238;

  @InC("SYS_getcpu")
  static final int GETCPU = 309;

  private X86Calls() {}
}
