package io.mkey4j.stress;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZ_Result;

/** Races against a scope's close, judged by a peer. Any outcome not listed fails. */
public final class ScopeStress {
  private static final String SAFE = "true, true";
  private static final String MEANING = "the scope refused it, or had ended it when close returned";

  // Shared, since a domain's trials take far longer than a race.
  private static final SimulatedDevice CARD = SimulatedDevice.builder().build();
  private static final KeyDomain DOMAIN =
      KeyDomain.on(CARD.protectionDomain(), Settings.defaults());
  private static final BufferPool POOL = DOMAIN.pool(Access.REMOTE_READ);

  private ScopeStress() {}

  private static GrantScope newScope() {
    return DOMAIN.scope("stress", Duration.ofDays(1));
  }

  // At a random moment, so that it meets each step of its rival.
  private static void closeSoon(GrantScope scope) {
    for (int spins = ThreadLocalRandom.current().nextInt(128); spins > 0; spins--) {
      Thread.onSpinWait();
    }
    scope.close();
  }

  private static boolean isDead(@Nullable RemoteKey key) {
    try {
      return key == null || CARD.read(key.rkey(), key.iova(), 1).length == 0;
    } catch (RdmaException refused) {
      return refused.reason() == RdmaException.Reason.ACCESS_REFUSED;
    }
  }

  /** A grant against closing. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Granting {
    private final GrantScope scope = newScope();
    private final PooledBuffer buffer = POOL.take(64);
    private volatile @Nullable RemoteKey key;

    @Actor
    public void user() {
      try {
        key = scope.grant(buffer, Access.REMOTE_READ).remote();
      } catch (IllegalStateException closed) {
        // There is no key to check.
      }
    }

    @Actor
    public void rival(ZZ_Result result) {
      closeSoon(scope);
      result.r1 = isDead(key);
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = isDead(key) && scope.whenEnded().isDone();
      buffer.close();
    }
  }

  /** Handing over a buffer with a key, and something of the application's, against closing. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Owning {
    private final GrantScope scope = newScope();
    private final PooledBuffer buffer = POOL.take(64);
    private final RemoteKey key = buffer.remote();
    private final AtomicInteger closes = new AtomicInteger();
    private volatile boolean owned;

    @Actor
    public void user() {
      owned = own(buffer);
      own(closes::incrementAndGet);
    }

    @Actor
    public void rival(ZZ_Result result) {
      closeSoon(scope);
      result.r1 = !owned || isDead(key);
    }

    @Arbiter
    public void afterwards(ZZ_Result result) {
      result.r2 = isDead(key) && isClosed() && closes.get() == 1;
    }

    private boolean own(AutoCloseable resource) {
      try {
        scope.own(resource);
        return true;
      } catch (IllegalStateException closed) {
        return false;
      }
    }

    private boolean isClosed() {
      try {
        return buffer.address() == 0;
      } catch (IllegalStateException closed) {
        return true;
      }
    }
  }
}
