/**
 * Netty buffers in registered memory. Start at {@link io.mkey4j.netty.RegisteredByteBufAllocator}.
 */
@org.jspecify.annotations.NullMarked
package io.mkey4j.netty;
