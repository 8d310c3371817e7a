/** Netty channels over RDMA, and an allocator over a pool of registered buffers. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.netty {
  requires static org.jspecify;
  requires transitive io.mkey4j.ksm;
  requires transitive io.netty.buffer;
  requires transitive io.netty.common;
  requires transitive io.netty.transport;
  requires static com.google.errorprone.annotations;
  requires org.slf4j;

  exports io.mkey4j.netty;
}
