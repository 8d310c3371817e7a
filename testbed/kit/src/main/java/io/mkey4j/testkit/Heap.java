package io.mkey4j.testkit;

import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;
import java.util.Objects;

/** Measures the Java heap. */
public final class Heap {
  private Heap() {}

  /** The bytes that a full collection leaves. */
  public static long live() {
    System.gc();
    // The current usage would count a whole allocation buffer for each thread that has run since.
    return ManagementFactory.getMemoryPoolMXBeans().stream()
        .map(MemoryPoolMXBean::getCollectionUsage)
        .filter(Objects::nonNull)
        .mapToLong(MemoryUsage::getUsed)
        .sum();
  }
}
