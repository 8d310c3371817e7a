module gpuconsumer {
  requires io.mkey4j.gpu;
}
