package io.mkey4j.sim.internal.host;

import java.util.HashMap;
import java.util.Map;

/** Failures that are due at later calls of one operation. */
public final class Faults {
  private final Map<Long, Integer> due = new HashMap<>();
  private long calls;

  public synchronized void schedule(int nthFromNow, int code) {
    if (nthFromNow < 1) {
      throw new IllegalArgumentException("nthFromNow must be 1 or more, not " + nthFromNow);
    }
    due.put(calls + nthFromNow, code);
  }

  /** Counts a call, and returns the code that it fails with, or 0. */
  public synchronized int next() {
    Integer code = due.remove(++calls);
    return code == null ? 0 : code;
  }
}
