package io.mkey4j.sim.internal.fabric;

/** The values of {@code ibv_wc_status} that a simulated queue pair gives. */
public final class SimStatus {
  public static final int LOCAL_LENGTH = 1;
  public static final int LOCAL_PROTECTION = 4;
  public static final int FLUSHED = 5;
  public static final int REMOTE_INVALID = 9;
  public static final int REMOTE_ACCESS = 10;
  public static final int REMOTE_OPERATION = 11;
  public static final int RETRIES_EXCEEDED = 12;
  public static final int NEVER_READY = 13;

  private SimStatus() {}
}
