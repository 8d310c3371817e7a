/** Binds CUDA, HIP and Level Zero. */
package io.mkey4j.gpu.internal.driver;
