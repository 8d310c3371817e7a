package io.mkey4j.gpu;

import io.mkey4j.gpu.internal.driver.StandinLibrary;

/** A stand-in driver, with its test hooks. */
enum Flavour {
  CUDA(StandinLibrary.CUDA),
  HIP6(StandinLibrary.HIP_6),
  HIP5(StandinLibrary.HIP_5),
  ZE(StandinLibrary.ZE);

  final StandinLibrary standin;
  final Vendor vendor;

  Flavour(StandinLibrary standin) {
    this.standin = standin;
    this.vendor = standin.vendor;
  }

  String library() {
    return standin.path();
  }

  long call(String hook, Object... arguments) {
    return standin.hook(hook, arguments);
  }

  long count(String name) {
    return standin.count(name);
  }
}
