/** The model behind the simulated device. It is outside the API promise. */
package io.mkey4j.sim.internal;
