package io.mkey4j.verbs.internal.seam;

/** The service by which {@code mkey4j-sim} offers the device that users call {@link #NAME}. */
public interface Simulator {
  String NAME = "sim";

  /** A protection domain on this process's simulated device. The caller closes it. */
  Pd open();
}
