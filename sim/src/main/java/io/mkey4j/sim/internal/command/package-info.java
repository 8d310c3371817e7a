/** What the simulated firmware reads and answers, byte by byte. */
package io.mkey4j.sim.internal.command;
