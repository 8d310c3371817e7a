package io.mkey4j.verbs.internal.seam;

/** A local key whose bytes get another owner after it closes, so that a request must keep them. */
public interface Retainable {
  /**
   * Keeps the bytes and the lkey until {@link #endRequest}, even if the key is closed meanwhile.
   *
   * @throws IllegalStateException if it is closed already
   */
  void beginRequest();

  /** Undoes one {@link #beginRequest}. It throws nothing, and may release a registration. */
  void endRequest();
}
