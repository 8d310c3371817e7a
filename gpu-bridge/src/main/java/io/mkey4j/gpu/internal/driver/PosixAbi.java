package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.internal.ffi.InC;

/** Constants of the loader and of descriptors. */
@InC.Headers({"dlfcn.h", "fcntl.h", "unistd.h"})
final class PosixAbi {
  @InC("RTLD_LAZY")
  static final int RTLD_LAZY = 1;

  @InC("RTLD_LOCAL")
  static final int RTLD_LOCAL = 0;

  @InC("RTLD_NOLOAD")
  static final int RTLD_NOLOAD = 4;

  @InC("RTLD_NODELETE")
  static final int RTLD_NODELETE = 0x1000;

  @InC("sizeof(Dl_info)")
  static final int DL_INFO_SIZE = 32;

  @InC("offsetof(Dl_info, dli_fname)")
  static final int DL_INFO_FILE = 0;

  @InC("F_DUPFD_CLOEXEC")
  static final int F_DUPFD_CLOEXEC = 1030;

  @InC("SEEK_SET")
  static final int SEEK_SET = 0;

  @InC("SEEK_END")
  static final int SEEK_END = 2;

  private PosixAbi() {}
}
