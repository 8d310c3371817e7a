package io.mkey4j.stress;

import io.mkey4j.ksm.internal.lifecycle.Node;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZZ_Result;

/** Races over the end of a node. Any outcome not listed fails. */
public final class NodeStress {
  private static final String SAFE = "true, true, true";
  private static final String MEANING = "each went once, after its users and before its parents";

  private NodeStress() {}

  /** Counts its deallocations, and notes one that comes after a parent's. */
  private static final class Probe extends Node {
    private final Probe[] parents;
    private final AtomicInteger begun = new AtomicInteger();
    private volatile boolean gone;
    private volatile boolean late;

    Probe(Probe... parents) {
      this.parents = parents;
      for (Probe parent : parents) {
        dependOn(parent);
      }
    }

    @Override
    protected void deallocate() {
      begun.incrementAndGet();
      linger();
      for (Probe parent : parents) {
        if (!parent.isIntact()) {
          late = true;
        }
      }
      gone = true;
    }

    boolean isIntact() {
      return begun.get() == 0;
    }

    boolean wentOnce() {
      return gone && !late && begun.get() == 1 && children().isEmpty();
    }

    boolean hasGoneAfterClose() {
      close();
      return gone;
    }
  }

  // The steps differ in length, so each starts at a random moment to meet the others.
  private static void linger() {
    for (int spins = ThreadLocalRandom.current().nextInt(8); spins > 0; spins--) {
      Thread.onSpinWait();
    }
  }

  /** A call against closing, which the call's exit may have to finish. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class Call {
    private final Probe node = new Probe();

    @Actor
    public void user(ZZZ_Result result) {
      result.r1 = true;
      if (node.tryEnter()) {
        linger();
        result.r1 = node.isIntact();
        node.exit();
      }
    }

    @Actor
    public void rival(ZZZ_Result result) {
      linger();
      result.r2 = node.hasGoneAfterClose();
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r3 = node.wentOnce();
    }
  }

  /** A new child against its parent's close: it is refused, or it goes first. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class NewChild {
    private final Probe parent = new Probe();
    private final Probe child = new Probe();

    @Actor
    public void user(ZZZ_Result result) {
      if (child.tryDependOn(parent)) {
        result.r1 = parent.isIntact() || child.gone;
      } else {
        result.r1 = child.hasGoneAfterClose();
      }
    }

    @Actor
    public void rival(ZZZ_Result result) {
      linger();
      result.r2 = parent.hasGoneAfterClose();
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r3 = parent.wentOnce() && child.wentOnce();
    }
  }

  /** Two closers, of which neither may return early. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class TwoClosers {
    private final Probe parent = new Probe();
    private final Probe child = new Probe(parent);

    @Actor
    public void user(ZZZ_Result result) {
      result.r1 = parent.hasGoneAfterClose();
    }

    @Actor
    public void rival(ZZZ_Result result) {
      result.r2 = parent.hasGoneAfterClose();
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r3 = parent.wentOnce() && child.wentOnce();
    }
  }

  /** A child of two parents that close at once, as a key does with its lease and its scope. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class TwoParents {
    private final Probe one = new Probe();
    private final Probe other = new Probe();
    private final Probe child = new Probe(one, other);

    @Actor
    public void user(ZZZ_Result result) {
      result.r1 = one.hasGoneAfterClose() && child.gone;
    }

    @Actor
    public void rival(ZZZ_Result result) {
      result.r2 = other.hasGoneAfterClose() && child.gone;
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r3 = one.wentOnce() && other.wentOnce() && child.wentOnce();
    }
  }

  /** A new reference against the release of the last. */
  @JCStressTest
  @State
  @Outcome(id = SAFE, expect = Expect.ACCEPTABLE, desc = MEANING)
  public static class LastReference {
    private final Probe node = new Probe();

    public LastReference() {
      node.retain(1);
      node.closeWhenUnreferenced();
    }

    @Actor
    public void user(ZZZ_Result result) {
      result.r1 = true;
      if (node.tryRetain()) {
        linger();
        result.r1 = node.isOpen() && node.isIntact();
        node.releaseAndClose();
      }
    }

    @Actor
    public void rival() {
      linger();
      node.releaseAndClose();
    }

    @Arbiter
    public void afterwards(ZZZ_Result result) {
      result.r2 = node.refCount() == 0;
      result.r3 = node.wentOnce();
    }
  }
}
