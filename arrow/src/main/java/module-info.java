/** An Arrow allocator over a pool of registered buffers. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.arrow {
  requires static org.jspecify;
  requires transitive io.mkey4j.ksm;
  requires transitive org.apache.arrow.memory.core;

  exports io.mkey4j.arrow;
}
