/** Hands out buffers from arenas that are registered once. */
package io.mkey4j.ksm.internal.pool;
