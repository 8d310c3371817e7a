package io.mkey4j.verbs.internal.seam;

/**
 * What {@code ibv_query_device} says.
 *
 * @param maxMrSize capped at {@code Long.MAX_VALUE}
 */
public record DeviceAttributes(
    String firmware,
    int vendorId,
    int partId,
    long maxMrSize,
    int maxMr,
    boolean atomics,
    int ports) {}
