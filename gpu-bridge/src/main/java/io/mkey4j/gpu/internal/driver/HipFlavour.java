package io.mkey4j.gpu.internal.driver;

/**
 * The values that HIP 6 renumbered. Debian's header is 5.2, so only those taken from {@link HipAbi}
 * are checked by the header tests.
 */
record HipFlavour(int deviceMemory, int managedMemory, int openFlags) {
  private static final HipFlavour FIVE =
      new HipFlavour(HipAbi.V5_MEMORY_DEVICE, 4, HipAbi.V5_IPC_LAZY_PEER_ACCESS);
  private static final HipFlavour SIX_AND_LATER = new HipFlavour(2, 3, 1);

  static HipFlavour of(int major) {
    return major == 5 ? FIVE : SIX_AND_LATER;
  }
}
