/** Finds and opens devices, and reports features. */
package io.mkey4j.ksm.internal.probe;
