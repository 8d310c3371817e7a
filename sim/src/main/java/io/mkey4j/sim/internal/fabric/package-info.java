/** Carries requests between the simulators of one user's processes. */
package io.mkey4j.sim.internal.fabric;
