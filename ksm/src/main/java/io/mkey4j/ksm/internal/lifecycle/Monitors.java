package io.mkey4j.ksm.internal.lifecycle;

import java.util.function.BooleanSupplier;

/** Waiting that an interrupt cannot cut short, for code that must not leave work behind. */
public final class Monitors {
  private Monitors() {}

  /** Waits on a monitor that the caller holds, and keeps the thread's interrupt status. */
  public static void await(Object monitor, BooleanSupplier condition) {
    boolean interrupted = false;
    while (!condition.getAsBoolean()) {
      try {
        monitor.wait();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Waits for a thread that is known to be ending, and keeps this one's interrupt status. */
  public static void join(Thread thread) {
    // An ending thread notifies its own monitor.
    synchronized (thread) {
      await(thread, () -> !thread.isAlive());
    }
  }
}
