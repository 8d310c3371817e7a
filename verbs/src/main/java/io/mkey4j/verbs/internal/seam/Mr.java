package io.mkey4j.verbs.internal.seam;

/** One memory region. Its owner releases it exactly once. */
public interface Mr {
  int lkey();

  int rkey();

  /** {@code ibv_dereg_mr}. */
  void release();
}
