/** Wires the other packages into a GPU bridge. */
package io.mkey4j.gpu.internal.bridge;
