package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.KeySlots;
import io.mkey4j.verbs.Access;
import java.util.concurrent.ThreadLocalRandom;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZ_Result;

/** Races between a held slot and whatever takes its entry away. Any outcome not listed fails. */
public final class SlotStress {
  private static final String SAFE = "true, true";
  private static final String MEANING = "no key went under a slot, and each went once";

  private SlotStress() {}

  // A hit is far quicker than its rivals, so it starts at a random moment to meet them.
  private static boolean send(StressedCache stressed, KeySlots slots) {
    StressedCache.linger(ThreadLocalRandom.current().nextInt(32));
    int lkey = slots.acquire(0, StressedCache.FIRST, 64);
    StressedCache.linger(16);
    boolean alive = stressed.servesFirst(lkey);
    slots.release(0);
    return alive;
  }

  private static boolean acquireUnlessClosed(KeySlots slots, long address) {
    try {
      slots.acquire(0, address, 64);
      return true;
    } catch (IllegalStateException closed) {
      return String.valueOf(closed.getMessage()).contains("closed");
    }
  }

  /** A slot against invalidation. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Invalidation {
    private final StressedCache stressed = new StressedCache();
    private final KeySlots slots = stressed.slots();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = send(stressed, slots);
    }

    @Actor
    public void rival() {
      stressed.cache.invalidate(StressedCache.FIRST, 1);
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /** A slot against eviction. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Eviction {
    private final StressedCache stressed = new StressedCache();
    private final KeySlots slots = stressed.slots();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = send(stressed, slots);
    }

    @Actor
    public void rival() {
      stressed.acquire(2 * StressedCache.FIRST).close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /** A slot and a lease whose guessed tag may be another entry's by the time that they hold it. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class TagReuse {
    private final StressedCache stressed = new StressedCache();
    private final KeySlots slots = stressed.slots();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = send(stressed, slots) && stressed.keyOutlasts(StressedCache.FIRST, () -> {});
    }

    @Actor
    public void rival() {
      stressed.passTagOn();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /**
   * A hit against the search for another entry, which finds the slot's block empty and skips it
   * from then on. The search for the hit's own entry must still find the slot.
   */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class SkippedBlock {
    private static final long SECOND = 4 * StressedCache.FIRST;

    private final StressedCache stressed = new StressedCache(2);
    // A whole block, so that the search goes on for a while after it has passed the slot.
    private final KeySlots slots =
        stressed.cache.slots(1 << QueueSlots.BLOCK_BITS, Access.LOCAL_WRITE);
    private int lkey;

    public SkippedBlock() {
      for (long address : new long[] {SECOND, SECOND, SECOND, StressedCache.FIRST}) {
        slots.acquire(0, address, 64);
        slots.release(0);
      }
    }

    @Actor
    public void user() {
      StressedCache.linger(ThreadLocalRandom.current().nextInt(64));
      lkey = slots.acquire(0, StressedCache.FIRST, 64);
    }

    @Actor
    public void rival() {
      stressed.cache.invalidate(SECOND, 1);
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      stressed.cache.invalidate(StressedCache.FIRST, 1);
      result.r1 = stressed.servesFirst(lkey);
      slots.release(0);
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /** A hit or a miss against closing, which must leave no slot held. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Closing {
    private final StressedCache stressed = new StressedCache();
    private final KeySlots slots = stressed.slots();

    @Actor
    public void user(ZZ_Result result) {
      StressedCache.linger(ThreadLocalRandom.current().nextInt(16));
      result.r1 =
          acquireUnlessClosed(slots, StressedCache.FIRST << ThreadLocalRandom.current().nextInt(2));
    }

    @Actor
    public void rival() {
      slots.close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /** A completion thread's release against invalidation. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Completion {
    private final StressedCache stressed = new StressedCache();
    private final KeySlots slots = stressed.slots();
    private final int lkey = slots.acquire(0, StressedCache.FIRST, 64);

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = stressed.servesFirst(lkey);
      StressedCache.linger(ThreadLocalRandom.current().nextInt(64));
      slots.release(0);
    }

    @Actor
    public void rival() {
      stressed.cache.invalidate(StressedCache.FIRST, 1);
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }
}
