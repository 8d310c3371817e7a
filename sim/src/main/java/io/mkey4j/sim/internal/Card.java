package io.mkey4j.sim.internal;

import java.util.concurrent.atomic.AtomicInteger;

/** The parts of one device, which all its protection domains share. */
public final class Card {
  private final Specification specification;
  private final KeyTable keys;
  private final Driver driver;
  private final Firmware firmware;
  private final AtomicInteger nextPdn = new AtomicInteger(0x11);

  public Card(Specification specification) {
    this.specification = specification;
    keys = new KeyTable(specification.maxKeys());
    driver = new Driver(specification, keys);
    firmware = new Firmware(specification, keys);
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

  public Driver driver() {
    return driver;
  }

  public Firmware firmware() {
    return firmware;
  }
}
