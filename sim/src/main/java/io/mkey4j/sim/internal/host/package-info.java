/** What the simulated kernel asks of the real one, and the failures that a test has asked for. */
package io.mkey4j.sim.internal.host;
