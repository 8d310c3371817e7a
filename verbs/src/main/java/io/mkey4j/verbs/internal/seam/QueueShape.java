package io.mkey4j.verbs.internal.seam;

/**
 * What a {@link WorkQueue} has room for.
 *
 * @param receives 0 for one that has no messages
 */
public record QueueShape(int depth, int receives) {}
