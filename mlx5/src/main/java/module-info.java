/** Indirect keys through libmlx5's DevX. This module has no public API. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.mlx5 {
  requires static org.jspecify;
  requires transitive io.mkey4j.verbs;
  requires com.sun.jna;

  exports io.mkey4j.mlx5.internal.command to
      io.mkey4j.sim,
      io.mkey4j.ksm;
  exports io.mkey4j.mlx5.internal.devx to
      io.mkey4j.ksm;
  exports io.mkey4j.mlx5.internal.umr to
      io.mkey4j.sim,
      io.mkey4j.ksm;
}
