/** The arrays of numbers that a cache hit goes through. */
package io.mkey4j.ksm.internal.hit;
