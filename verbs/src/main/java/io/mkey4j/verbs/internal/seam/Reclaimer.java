package io.mkey4j.verbs.internal.seam;

/** Holds something idle that it can give up. It is called with no lock held. */
public interface Reclaimer {
  Pd pd();

  /** About how much it could give up. */
  long reclaimable(Shortage shortage);

  /**
   * Gives up so much if it can, or all that is idle for {@code Long.MAX_VALUE}, and says whether it
   * released anything. It first waits for the releases that other threads have begun.
   */
  boolean relieve(Shortage shortage, long amount);
}
