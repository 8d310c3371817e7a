package io.mkey4j.ksm.internal.budget;

import io.mkey4j.ksm.Budget;
import io.mkey4j.verbs.internal.numa.Placement;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.MemoryLimits;
import java.nio.file.Path;
import java.util.function.LongSupplier;

/** The one budget of the process. */
public final class ProcessBudget {
  public static final MemoryBudget MEMORY =
      new MemoryBudget(new MemoryLimits(Path.of("/"))::read, new JavaHeap());
  public static final RegisteredBytes REGISTERED = new RegisteredBytes();
  public static final MappingBudget MAPPINGS = new MappingBudget(Mappings::limit, Mappings::count);

  record Figures(String name, long size, long held, long room) implements Budget.Limit {}

  private record Snapshot(Budget.Limit memory, Budget.Limit memlock, Budget.Limit mappings)
      implements Budget {}

  private ProcessBudget() {}

  /** What this thread's memory policy confines new pages to. */
  public static MemoryLimits.Binding binding() {
    return Placement.ofThisThread().binding(0);
  }

  /** {@code maxBytes} is {@code ksm.max_bytes}. */
  public static Budget snapshot(Memlock memlock, long maxBytes) {
    Budget.Limit memory = MEMORY.figures(binding());
    Budget.Limit share = REGISTERED.figures(maxBytes);
    long limit = memlock.applies() ? memlock.limit() : Long.MAX_VALUE;
    long room = memlock.applies() ? Math.max(0, limit - memlock.pinned()) : limit;
    return new Snapshot(
        share.room() < memory.room() ? share : memory,
        new Figures("RLIMIT_MEMLOCK", limit, memlock.pinned(), room),
        MAPPINGS.figures());
  }

  /**
   * Evicts what is idle until there is no shortfall, and says whether that worked.
   *
   * @param shortfall takes what is wanted, once it gives 0 or less
   */
  static boolean makeRoom(Shortage shortage, LongSupplier shortfall) {
    Reclaimers.Rounds rounds = new Reclaimers.Rounds(null);
    while (true) {
      long missing = shortfall.getAsLong();
      if (missing <= 0) {
        return true;
      }
      if (!rounds.makeRoom(shortage, missing)) {
        return false;
      }
    }
  }
}
