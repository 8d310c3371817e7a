package io.mkey4j.sim;

/**
 * Runs before a memory region is registered or released: on the calling thread and outside every
 * lock of the device, so it may block.
 */
@FunctionalInterface
public interface RegionHook {
  /** Returns 0 to let the operation go on, or the errno that it fails with. */
  int call(long address, long length);
}
