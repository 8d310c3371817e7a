package io.mkey4j.stress;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZ_Result;

/** Races over a pool's one page. Any outcome not listed fails. */
public final class PoolStress {
  private static final String SAFE = "true, true";
  private static final String MEANING = "no bytes had two owners, and all came back";
  private static final int HALF = 2048;

  private PoolStress() {}

  private static final Settings SETTINGS =
      Settings.defaults().with("pool.max_bytes", "4k").with("mlx5.devx", "no");

  /** A pool with room for two buffers. */
  private static final class SmallPool {
    final KeyDomain domain =
        KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), SETTINGS);
    final BufferPool pool = domain.pool(Access.LOCAL_WRITE);

    /** Whether a new buffer lies apart from another that is taken while it is open. */
    boolean twoAreApart() {
      try (PooledBuffer one = pool.take(HALF);
          PooledBuffer other = pool.take(HALF)) {
        return one.address() != other.address();
      } catch (RdmaException stillClosing) {
        return stillClosing.reason() == RdmaException.Reason.LIMIT;
      }
    }

    boolean everythingCameBack() {
      try (domain;
          pool) {
        pool.trim();
        return pool.stats().liveBytes() == 0 && domain.stats().pinnedBytes() == 0;
      }
    }
  }

  /** A second close, from another thread, against the block's next owner. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class SecondClose {
    private final SmallPool small = new SmallPool();
    private final PooledBuffer shared = small.pool.take(HALF);

    @Actor
    public void user(ZZ_Result result) {
      shared.close();
      result.r1 = small.twoAreApart();
    }

    @Actor
    public void rival() {
      shared.close();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = small.everythingCameBack();
    }
  }

  /** Taking a cached block against trimming its arena. At the limit, neither may be refused. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Trim {
    private final SmallPool small = new SmallPool();

    @Actor
    public void user(ZZ_Result result) {
      small.pool.take(HALF).close();
      try (PooledBuffer buffer = small.pool.take(HALF)) {
        result.r1 = buffer.view().put((byte) 1).get(0) == 1 && small.domain.stats().regions() == 1;
      }
    }

    @Actor
    public void rival() {
      small.pool.take(HALF).close();
      small.pool.trim();
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = small.everythingCameBack();
    }
  }
}
