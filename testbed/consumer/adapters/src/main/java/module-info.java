module adapters {
  requires io.mkey4j.arrow;
  requires io.mkey4j.netty;
}
