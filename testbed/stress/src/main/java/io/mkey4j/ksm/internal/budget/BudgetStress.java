package io.mkey4j.ksm.internal.budget;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.MemoryLimit;
import io.mkey4j.verbs.internal.util.MemoryLimits.Binding;
import java.util.List;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZZ_Result;

/** Two threads want room that holds only one. Any outcome not listed fails. */
public final class BudgetStress {
  private static final String FIRST = "true, false, true";
  private static final String SECOND = "false, true, true";
  private static final String MEANING = "one got the room, and the count is that one's";
  private static final long LIMIT = 1L << 30;
  private static final long WANTED = LIMIT * 2 / 3;

  private BudgetStress() {}

  private static boolean gets(Runnable room) {
    try {
      room.run();
      return true;
    } catch (RdmaException refused) {
      if (refused.reason() != RdmaException.Reason.LIMIT) {
        throw refused;
      }
      return false;
    }
  }

  /** Under {@code ksm.max_bytes}. */
  @JCStressTest
  @State
  @Outcome(
      id = {FIRST, SECOND},
      expect = Expect.ACCEPTABLE,
      desc = MEANING)
  public static class Holding {
    private final RegisteredBytes registered = new RegisteredBytes();

    @Actor
    public void first(ZZZ_Result result) {
      result.r1 = gets(() -> registered.hold(WANTED, LIMIT));
    }

    @Actor
    public void second(ZZZ_Result result) {
      result.r2 = gets(() -> registered.hold(WANTED, LIMIT));
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r3 = registered.figures(LIMIT).held() == WANTED;
    }
  }

  /** Under a cgroup's limit, before any page is in memory. */
  @JCStressTest
  @State
  @Outcome(
      id = {FIRST, SECOND},
      expect = Expect.ACCEPTABLE,
      desc = MEANING)
  public static class Reserving {
    private final MemoryBudget budget =
        new MemoryBudget(
            binding -> List.of(new MemoryLimit("memory.max", LIMIT, 0, false)), new NoHeap());
    private final long before = room();

    @Actor
    public void first(ZZZ_Result result) {
      result.r1 = gets(this::reserve);
    }

    @Actor
    public void second(ZZZ_Result result) {
      result.r2 = gets(this::reserve);
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r3 = room() == before - WANTED;
    }

    private void reserve() {
      var unused = budget.reserve(WANTED, () -> WANTED, false, Binding.NONE);
    }

    private long room() {
      return budget.figures(Binding.NONE).room();
    }
  }

  private static final class NoHeap implements MemoryBudget.Heap {
    @Override
    public long max() {
      return 0;
    }

    @Override
    public long committed() {
      return 0;
    }

    @Override
    public long used() {
      return 0;
    }

    @Override
    public long resident(boolean fresh) {
      return 0;
    }
  }
}
