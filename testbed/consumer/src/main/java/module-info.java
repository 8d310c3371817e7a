module consumer {
  requires io.mkey4j.ksm;
}
