package io.mkey4j.ksm.internal.budget;

import io.mkey4j.ksm.Budget;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Keeps the process under {@code vm.max_map_count}, at which a JVM dies.
 *
 * <p>Counting the process's mappings is slow, so it is done at most once a second, or after ours
 * have taken a good part of the room. The monitor is never held while anything is evicted.
 */
public final class MappingBudget {
  private static final long MAX_AGE_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final LongSupplier limits;
  private final LongSupplier counts;
  private long measuredAt = System.nanoTime() - 2 * MAX_AGE_NANOS;
  private long limit;
  private long others;
  private long held;
  private long measureAbove;

  MappingBudget(LongSupplier limits, LongSupplier counts) {
    this.limits = limits;
    this.counts = counts;
  }

  /** Counts mappings that are about to be made, if evicting makes room for them. */
  public boolean tryHold(int count) {
    long idleShare = beyondIdleShare(count);
    if (idleShare > 0) {
      Reclaimers.relieve(Shortage.MAPPINGS, idleShare, null);
    }
    return ProcessBudget.makeRoom(Shortage.MAPPINGS, () -> take(count));
  }

  /** The same for one mapping, or else an {@link RdmaException} with {@code LIMIT}. */
  public void hold() {
    if (!tryHold(1)) {
      Budget.Limit now = figures();
      throw new RdmaException(
          RdmaException.Reason.LIMIT,
          "there is no room for another mapping: vm.max_map_count is %s, a sixteenth is left for the JVM, and mkey4j holds %s in open leases and memory. Close some, or raise that limit"
              .formatted(now.size(), now.held()));
    }
  }

  public synchronized void release(int count) {
    held -= count;
  }

  synchronized Budget.Limit figures() {
    measure();
    return new ProcessBudget.Figures("vm.max_map_count", limit, held, Math.max(0, room()));
  }

  // What is idle takes at most half of what the rest of the process leaves.
  private synchronized long beyondIdleShare(int count) {
    measure();
    return held + count - (room() + held) / 2;
  }

  private synchronized long take(int count) {
    long missing = count - room();
    held += missing <= 0 ? count : 0;
    return missing;
  }

  private long room() {
    return limit - limit / 16 - others - held;
  }

  private void measure() {
    if (held > measureAbove || System.nanoTime() - measuredAt > MAX_AGE_NANOS) {
      limit = limits.getAsLong();
      others = Math.max(0, counts.getAsLong() - held);
      measureAbove = held + Math.max(limit / 64, room() / 8);
      measuredAt = System.nanoTime();
    }
  }
}
