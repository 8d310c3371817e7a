/** Registers CUDA, HIP and Level Zero memory. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.gpu {
  requires static com.google.errorprone.annotations;
  requires static org.jspecify;
  requires transitive io.mkey4j.ksm;
  requires com.sun.jna;
  requires org.slf4j;

  exports io.mkey4j.gpu;

  provides io.mkey4j.ksm.internal.settings.Component with
      io.mkey4j.gpu.internal.bridge.GpuComponent;

  // JNA reads the fields of structs that are passed by value.
  opens io.mkey4j.gpu.internal.driver to
      com.sun.jna;
}
