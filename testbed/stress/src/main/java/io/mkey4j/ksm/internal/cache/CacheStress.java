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
  private static boolean lease(CacheWorld world) {
    CacheWorld.linger(ThreadLocalRandom.current().nextInt(32));
    return world.keyOutlasts(CacheWorld.FIRST, () -> CacheWorld.linger(16));
  }

  /** A lease against invalidation. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Invalidation {
    private final CacheWorld world = new CacheWorld();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = lease(world);
    }

    @Actor
    public void rival() {
      world.cache.invalidate(CacheWorld.FIRST, 1);
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = world.eachKeyIsReleasedOnce();
    }
  }

  /** A lease against eviction. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Eviction {
    private final CacheWorld world = new CacheWorld();

    @Actor
    public void user(ZZ_Result result) {
      result.r1 = lease(world);
    }

    @Actor
    public void rival() {
      world.acquire(2 * CacheWorld.FIRST).close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = world.eachKeyIsReleasedOnce();
    }
  }

  /** A second close, from another thread, against the slot's next lease. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class SecondClose {
    private final CacheWorld world = new CacheWorld();
    private final Lease shared = world.acquire(CacheWorld.FIRST);

    @Actor
    public void user(ZZ_Result result) {
      shared.close();
      result.r1 = world.keyOutlasts(CacheWorld.FIRST, world.cache::flush);
    }

    @Actor
    public void rival() {
      shared.close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = world.eachKeyIsReleasedOnce();
    }
  }
}
