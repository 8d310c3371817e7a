/** Parallel registration, key kinds and the registration cache. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.ksm {
  requires static com.google.errorprone.annotations;
  requires static org.jspecify;
  requires transitive io.mkey4j.verbs;
  requires static java.management;
  requires static jdk.jfr;
  requires io.mkey4j.mlx5;
  requires org.slf4j;

  exports io.mkey4j.ksm;
  exports io.mkey4j.ksm.internal.lifecycle to
      io.mkey4j.gpu;
  exports io.mkey4j.ksm.internal.settings to
      io.mkey4j.gpu;
  exports io.mkey4j.ksm.internal.observe to
      io.mkey4j.gpu;
  exports io.mkey4j.ksm.internal.spi to
      io.mkey4j.gpu;
  exports io.mkey4j.ksm.internal.entries to
      io.mkey4j.gpu;
  exports io.mkey4j.ksm.internal.lease to
      io.mkey4j.gpu;

  uses io.mkey4j.ksm.internal.settings.Component;
  uses io.mkey4j.verbs.internal.seam.Simulator;
}
