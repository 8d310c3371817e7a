package io.mkey4j.verbs.internal.util;

/**
 * A limit on memory, beyond which the kernel kills.
 *
 * @param used by everything under the limit, without what the kernel can reclaim
 * @param hasHeap whether the heap's new pages would count against it
 */
public record MemoryLimit(String name, long bytes, long used, boolean hasHeap) {}
