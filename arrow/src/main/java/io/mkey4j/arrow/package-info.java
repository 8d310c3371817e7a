/** Arrow buffers in registered memory. Start at {@link io.mkey4j.arrow.RegisteredRootAllocator}. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.arrow;
