/**
 * Keys for GPU memory. Start at {@link io.mkey4j.gpu.GpuBridge}.
 *
 * <p>The library implements the interfaces here, and later releases may add methods to them.
 */
@org.jspecify.annotations.NullMarked
package io.mkey4j.gpu;
