/** Devices, protection domains and memory regions, through libibverbs. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.verbs {
  requires static org.jspecify;
  requires static com.google.errorprone.annotations;
  requires static disni;
  requires com.sun.jna;
  requires org.slf4j;

  exports io.mkey4j.verbs;
  exports io.mkey4j.verbs.disni;
  exports io.mkey4j.verbs.internal.util to
      io.mkey4j.mlx5,
      io.mkey4j.sim,
      io.mkey4j.ksm,
      io.mkey4j.gpu;
  exports io.mkey4j.verbs.internal.ffi to
      io.mkey4j.mlx5,
      io.mkey4j.ksm,
      io.mkey4j.gpu;
  exports io.mkey4j.verbs.internal.os to
      io.mkey4j.mlx5,
      io.mkey4j.sim,
      io.mkey4j.ksm,
      io.mkey4j.gpu;
  exports io.mkey4j.verbs.internal.numa to
      io.mkey4j.ksm;
  exports io.mkey4j.verbs.internal.seam to
      io.mkey4j.mlx5,
      io.mkey4j.sim,
      io.mkey4j.ksm,
      io.mkey4j.gpu;
  exports io.mkey4j.verbs.internal.ibv to
      io.mkey4j.mlx5,
      io.mkey4j.sim,
      io.mkey4j.ksm;
  exports io.mkey4j.verbs.internal.qp to
      io.mkey4j.mlx5,
      io.mkey4j.ksm;
}
