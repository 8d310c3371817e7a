/** The registration cache, and the tracer that every cache uses. Outside the API promise. */
package io.mkey4j.ksm.internal.cache;
