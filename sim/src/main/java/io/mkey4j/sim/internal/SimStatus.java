package io.mkey4j.sim.internal;

/** The values of {@code ibv_wc_status} that a simulated queue pair gives. */
final class SimStatus {
  static final int LOCAL_LENGTH = 1;
  static final int LOCAL_PROTECTION = 4;
  static final int FLUSHED = 5;
  static final int REMOTE_INVALID = 9;
  static final int REMOTE_ACCESS = 10;
  static final int REMOTE_OPERATION = 11;
  static final int RETRIES_EXCEEDED = 12;
  static final int NEVER_READY = 13;

  private SimStatus() {}
}
