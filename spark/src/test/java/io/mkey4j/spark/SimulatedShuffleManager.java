package io.mkey4j.spark;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import org.apache.spark.SparkConf;

/** The shuffle on a simulator that a test in local mode has set up. */
public final class SimulatedShuffleManager extends RdmaShuffleManager {
  static SimulatedDevice device;

  public SimulatedShuffleManager(SparkConf conf) {
    super(conf);
  }

  @Override
  protected KeyDomain openDomain(Settings settings) {
    return KeyDomain.on(device.protectionDomain(), settings);
  }
}
