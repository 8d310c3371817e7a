/** Faults in and pins a range, all or nothing. */
package io.mkey4j.ksm.internal.pin;
