/** Caches registrations. */
package io.mkey4j.ksm.internal.cache;
