package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import java.util.concurrent.ThreadLocalRandom;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZ_Result;

/** Races between a lease and whatever takes its entry away. Any outcome not listed fails. */
public final class CacheStress {
  private static final String SAFE = "true, true";
  private static final String MEANING = "no key went under a lease, and each went once";

  private CacheStress() {}

  // A hit is far quicker than its rivals, so it starts at a random moment to meet them.
  private static boolean lease(StressedCache stressed) {
    StressedCache.linger(ThreadLocalRandom.current().nextInt(32));
    return stressed.keyOutlasts(StressedCache.FIRST, () -> StressedCache.linger(16));
  }

  /** A lease against invalidation. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Invalidation {
    private final StressedCache stressed = new StressedCache();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = lease(stressed);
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

  /** A lease against eviction. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Eviction {
    private final StressedCache stressed = new StressedCache();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = lease(stressed);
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

  /** A second close, from another thread, against the slot's next lease. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class SecondClose {
    private final StressedCache stressed = new StressedCache();
    private final Lease shared = stressed.acquire(StressedCache.FIRST);

    @Actor
    public void user(ZZ_Result result) {
      shared.close();
      result.r1 = stressed.keyOutlasts(StressedCache.FIRST, stressed.cache::flush);
    }

    @Actor
    public void rival() {
      shared.close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /** Two closes of one lease, while invalidation takes it out of its ring beside another lease. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class CloseDuringInvalidation {
    private final StressedCache stressed = new StressedCache();
    private final Lease shared = stressed.acquire(StressedCache.FIRST);
    private final Lease held = stressed.acquire(StressedCache.FIRST);

    @Actor
    public void user() {
      StressedCache.linger(ThreadLocalRandom.current().nextInt(64));
      shared.close();
    }

    @Actor
    public void rival() {
      stressed.cache.invalidate(StressedCache.FIRST, 1);
      shared.close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r1 = stressed.isAlive(held);
      held.close();
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }

  /** Two threads that stamp the slots of one ring. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class SharedRing {
    private final StressedCache stressed = new StressedCache();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = stressed.keyOutlasts(StressedCache.FIRST, stressed.cache::flush);
    }

    @Actor
    public void rival() {
      stressed.acquire(StressedCache.FIRST).close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = stressed.eachKeyIsReleasedOnce();
    }
  }
}
