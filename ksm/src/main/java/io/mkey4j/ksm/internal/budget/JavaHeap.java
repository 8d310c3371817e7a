package io.mkey4j.ksm.internal.budget;

import io.mkey4j.verbs.internal.os.HeapRange;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Mappings;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** How much of the JVM's heap is in memory. The budget's monitor guards it. */
final class JavaHeap implements MemoryBudget.Heap {
  // Counting the pages of a large heap takes milliseconds, and gets a hundredth of the time.
  private static final int AGE_FACTOR = 100;

  private final Runtime jvm = Runtime.getRuntime();
  private @Nullable HeapRange range;
  private boolean touchedWhenCommitted;
  private long counted;
  private long committedThen;
  private long validUntil = System.nanoTime();

  @Override
  public long max() {
    return range != null && range.length() > 0 ? range.length() : jvm.maxMemory();
  }

  @Override
  public long used() {
    return jvm.totalMemory() - jvm.freeMemory();
  }

  @Override
  public long committed() {
    return jvm.totalMemory();
  }

  @Override
  public long resident(boolean fresh) {
    if (range == null) {
      range = HeapRange.find();
      // ZGC commits with fallocate on a file in memory.
      touchedWhenCommitted =
          range.length() == 0
              && Mappings.overlapping(0, Long.MAX_VALUE).orElse(List.of()).stream()
                  .anyMatch(mapping -> mapping.name().contains("java_heap"));
    }
    if (range.length() == 0) {
      return touchedWhenCommitted ? committed() : used();
    }
    long start = System.nanoTime();
    if (fresh || start - validUntil > 0 || committed() != committedThen) {
      committedThen = committed();
      counted = range.length() - Libc.absentBytes(range.address(), range.length());
      validUntil = start + AGE_FACTOR * (System.nanoTime() - start);
    }
    return counted;
  }
}
