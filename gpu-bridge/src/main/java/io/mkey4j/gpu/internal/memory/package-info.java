/** Finds, copies and registers this process's GPU memory. */
package io.mkey4j.gpu.internal.memory;
