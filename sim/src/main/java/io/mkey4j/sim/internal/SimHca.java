package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Specification;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/** The parts of one device, which all its protection domains share. */
public final class SimHca {
  private final Specification specification;
  private final KeyTable keys;
  private final SimKernel kernel;
  private final SimFirmware firmware;
  public final AtomicLong bytesMoved = new AtomicLong();
  public final AtomicLong keyRequests = new AtomicLong();
  public final AtomicLong keyRequestBatches = new AtomicLong();
  public volatile boolean completionsHeld;
  public volatile long pauseAfter;
  private final AtomicInteger losses = new AtomicInteger();
  private final AtomicInteger nextPdn = new AtomicInteger(0x11);

  public SimHca(Specification specification) {
    this.specification = specification;
    keys = new KeyTable(specification.maxKeys());
    kernel = new SimKernel(specification, keys);
    firmware = new SimFirmware(specification, keys);
  }

  /** Frees every key, as Linux does when a device is removed. The PDs made so far stay dead. */
  public void lose() {
    synchronized (keys) {
      losses.incrementAndGet();
      keys.all().forEach(kernel::discard);
    }
  }

  int losses() {
    return losses.get();
  }

  public SimPd newPd() {
    return new SimPd(this, nextPdn.getAndIncrement());
  }

  Specification specification() {
    return specification;
  }

  public KeyTable keys() {
    return keys;
  }

  public SimKernel kernel() {
    return kernel;
  }

  public SimFirmware firmware() {
    return firmware;
  }
}
