package io.mkey4j.gpu;

import static java.util.Objects.requireNonNull;

import com.sun.jna.NativeLibrary;
import java.util.Map;

/** A stand-in driver, with its test hooks. */
enum Flavour {
  CUDA(Vendor.CUDA, "libcuda.so.1"),
  HIP6(Vendor.HIP, "libamdhip64.so.6"),
  HIP5(Vendor.HIP, "hip5/libamdhip64.so.5"),
  ZE(Vendor.ZE, "libze_loader.so.1");

  final Vendor vendor;
  private final String file;

  Flavour(Vendor vendor, String file) {
    this.vendor = vendor;
    this.file = file;
  }

  String library() {
    return requireNonNull(System.getenv("GPU_STANDIN_DIR"), "run this with testbed/run gpu")
        + "/"
        + file;
  }

  long call(String hook, Object... arguments) {
    // RTLD_LAZY without RTLD_GLOBAL, so that the HIP flavours stay apart.
    return NativeLibrary.getInstance(library(), Map.of(com.sun.jna.Library.OPTION_OPEN_FLAGS, 1))
        .getFunction("gpu_standin_" + hook)
        .invokeLong(arguments);
  }

  long count(String name) {
    return call("count", name);
  }
}
