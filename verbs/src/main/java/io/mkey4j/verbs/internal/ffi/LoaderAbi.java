package io.mkey4j.verbs.internal.ffi;

/** Constants of the loader . */
@InC.Headers("dlfcn.h")
public final class LoaderAbi {
  @InC("RTLD_LAZY")
  public static final int RTLD_LAZY = 1;

  @InC("RTLD_LOCAL")
  public static final int RTLD_LOCAL = 0;

  @InC("RTLD_NOLOAD")
  public static final int RTLD_NOLOAD = 4;

  @InC("RTLD_NODELETE")
  public static final int RTLD_NODELETE = 0x1000;

  @InC("sizeof(Dl_info)")
  public static final int DL_INFO_SIZE = 32;

  @InC("offsetof(Dl_info, dli_fname)")
  public static final int DL_INFO_FILE = 0;

  private LoaderAbi() {}
}
