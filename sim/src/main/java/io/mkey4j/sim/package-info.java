/** A simulated device: start at {@link io.mkey4j.sim.SimulatedDevice#builder}. */
package io.mkey4j.sim;
