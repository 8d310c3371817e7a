/** A Netty allocator over a pool of registered buffers. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.netty {
  requires static org.jspecify;
  requires transitive io.mkey4j.ksm;
  requires transitive io.netty.buffer;
  requires transitive io.netty.common;

  exports io.mkey4j.netty;
}
