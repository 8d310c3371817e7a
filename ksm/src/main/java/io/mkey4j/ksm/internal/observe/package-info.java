/** Logs, counts and records plain values. */
package io.mkey4j.ksm.internal.observe;
