package io.mkey4j.sim.internal;

import io.mkey4j.verbs.internal.seam.CompletionEvents;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * A completion channel. The queues run their actions themselves, so it is only a place to sleep.
 */
final class SimEvents implements CompletionEvents {
  private final Semaphore woken = new Semaphore(0);
  private final SimPd pd;

  SimEvents(SimPd pd) {
    this.pd = pd;
    synchronized (pd.hca.keys()) {
      pd.liveKeys++;
    }
  }

  @Override
  public void await(long nanos) {
    try {
      if (woken.tryAcquire(nanos, TimeUnit.NANOSECONDS)) {
        woken.drainPermits();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  @Override
  public void wakeUp() {
    woken.release();
  }

  @Override
  public void close() {
    synchronized (pd.hca.keys()) {
      pd.liveKeys--;
    }
  }
}
