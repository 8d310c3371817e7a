/** Parallel registration, key kinds and the registration cache. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.ksm {
  requires static transitive org.jspecify;
  requires transitive io.mkey4j.verbs;
  requires io.mkey4j.mlx5;
  requires org.slf4j;

  exports io.mkey4j.ksm;
}
