/** Finds out from the kernel when cached memory goes. */
package io.mkey4j.ksm.internal.watch;
