/** A key domain's statistics as Micrometer meters. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.micrometer {
  requires static org.jspecify;
  requires static io.mkey4j.netty;
  requires transitive io.mkey4j.ksm;
  requires transitive micrometer.core;

  exports io.mkey4j.micrometer;
}
