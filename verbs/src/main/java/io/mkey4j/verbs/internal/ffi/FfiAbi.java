package io.mkey4j.verbs.internal.ffi;

/** How libffi, which JNA has inside it, describes a type. */
@InC.Headers("ffi.h")
public final class FfiAbi {
  @InC("sizeof(ffi_type)")
  public static final int TYPE_SIZE = 24;

  @InC("offsetof(ffi_type, size)")
  public static final int TYPE_BYTES = 0;

  @InC("offsetof(ffi_type, alignment)")
  public static final int TYPE_ALIGNMENT = 8;

  @InC("offsetof(ffi_type, type)")
  public static final int TYPE_CODE = 10;

  @InC("FFI_TYPE_SINT64")
  public static final int SINT64 = 12;

  private FfiAbi() {}
}
