/** The arithmetic of chunks and key layouts. */
package io.mkey4j.ksm.internal.plan;
