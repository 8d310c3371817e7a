/** Meters for a dashboard. Start at {@link io.mkey4j.micrometer.DomainMetrics}. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.micrometer;
