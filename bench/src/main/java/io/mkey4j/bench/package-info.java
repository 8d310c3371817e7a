/** Benchmarks, and the comparisons that {@code bench/run} starts. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.bench;
