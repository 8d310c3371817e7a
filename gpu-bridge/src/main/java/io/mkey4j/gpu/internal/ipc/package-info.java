/** Shares GPU memory between processes. */
package io.mkey4j.gpu.internal.ipc;
