package io.mkey4j.ksm;

import java.util.List;

/** What {@link KeyDomain#probe} found. Immutable. */
public interface Probe {
  /** One device that libibverbs lists. */
  interface Device {
    /** The name to give {@link KeyDomain#open(String)}. */
    String name();

    /** Whether it opened and gave a protection domain. */
    boolean usable();

    /** What it can do, or why it cannot be used and the remedy. */
    String explain();
  }

  /** Whether {@link KeyDomain#open()} would find a device. */
  boolean usable();

  /** The findings for a person: each obstacle with its remedy. */
  String explain();

  /** Every device, usable or not. */
  List<Device> devices();
}
