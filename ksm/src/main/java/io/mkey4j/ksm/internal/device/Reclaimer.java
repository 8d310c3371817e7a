package io.mkey4j.ksm.internal.device;

/** Holds idle memory that it can give up when the device runs short. */
public interface Reclaimer {
  /**
   * Makes room for so many bytes if it can, or gives up all that is idle for {@code
   * Long.MAX_VALUE}, and says whether it released anything.
   */
  boolean relieve(long bytes);
}
