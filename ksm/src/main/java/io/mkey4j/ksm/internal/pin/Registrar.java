package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Plan.Strategy;
import io.mkey4j.ksm.internal.device.Card;
import io.mkey4j.ksm.internal.device.Diagnosis;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.observe.Flight;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.plan.Cuts;
import io.mkey4j.ksm.internal.plan.Layouts;
import io.mkey4j.ksm.internal.plan.PlanReport;
import io.mkey4j.ksm.internal.plan.Planner;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Carries out a plan: all of it, or nothing. */
public final class Registrar {
  /** Pinned memory, and how it came about. */
  public record Outcome(Pinned pinned, PlanReport plan) {}

  // With so many chunks a thread, a separate pass over the pages costs more than its balance gains.
  private static final int CHUNKS_TO_BALANCE = 4;

  private final Card card;
  private final Workers workers;
  private final Planner planner;
  private final Prefault prefault;

  public Registrar(Card card, Workers workers, SettingValues settings, Prefault.Kernel kernel) {
    this.card = card;
    this.workers = workers;
    this.planner =
        new Planner(
            card.name(), settings, card.pd().attributes().maxMrSize(), card.ksm(), card.whyNoKsm());
    this.prefault = new Prefault(workers, kernel);
  }

  public Outcome register(Job job) {
    return Flight.isOn()
        ? Flight.Registered.around(card.name(), job.order(), () -> attempt(job))
        : attempt(job);
  }

  private Outcome attempt(Job job) {
    Order order = job.order();
    KeyLog.key(card.name(), order.reason(), order.address(), order.length(), order.iova());
    try {
      Diagnosis.checkSupported(card, order);
      PlanReport report = new PlanReport(card.name(), planner.plan(order));
      Pinned pinned = carryOut(job, report);
      KeyLog.registered(card, pinned, report.strategy());
      card.ledger().registered(report);
      return new Outcome(pinned, report);
    } catch (RdmaException e) {
      KeyLog.refused(card.name(), e);
      card.ledger().failed(e);
      throw e;
    }
  }

  public boolean fitsOneKey(Order order) {
    return planner.fitsOneKey(order);
  }

  /** Faults pages in for several registrations of them. */
  public void prefault(Job job) {
    if (planner.worthPrefaulting(job.order())) {
      prefault.run(job, new PlanReport(card.name(), planner.whole(job.order(), "")));
    }
  }

  public void release(Pinned pinned) {
    long start = System.nanoTime();
    if (Flight.isOn()) {
      Flight.Released.around(card.name(), pinned, () -> undo(pinned));
    } else {
      undo(pinned);
    }
    card.ledger().released(System.nanoTime() - start);
  }

  private void undo(Pinned pinned) {
    pinned.release(card, workers);
  }

  private Pinned carryOut(Job job, PlanReport report) {
    Order order = job.order();
    if (order.relaxed() && !order.relaxedRegions()) {
      report.fellBack(
          "ordering is strict, because relaxed ordering cannot sit under an atomic key");
    }
    if (report.cuts().count() >= (long) CHUNKS_TO_BALANCE * workers.threads()) {
      report.note(
          "pages are faulted in as their chunks are pinned, because there are enough chunks to keep"
              + " every thread busy");
    } else if (planner.worthPrefaulting(order)) {
      prefault.run(job, report);
    }
    Pinned pinned = pin(job, report);
    if (report.strategy() != Strategy.CHUNKED) {
      return pinned;
    }
    RdmaException refusal = undoOnFailure(pinned, () -> join(job, report, pinned));
    if (refusal == null) {
      return pinned;
    }
    if (!planner.fitsOneRegion(order)) {
      Teardown.undo(refusal, () -> undo(pinned));
      throw Errno.explained(
          refusal,
          refusal.reason(),
          refusal.getMessage()
              + "; one memory region cannot stand in, because the range is beyond max_mr_size");
    }
    undo(pinned);
    report.switchTo(
        planner.whole(order, "fell back to one memory region, because " + refusal.getMessage()));
    return pin(job, report);
  }

  private Pinned pin(Job job, PlanReport report) {
    long start = System.nanoTime();
    Order order = job.order();
    Cuts cuts = report.cuts();
    Pinned pinned = new Pinned(order, cuts);
    try {
      if (report.strategy() == Strategy.CHUNKED) {
        workers.forEach(
            order.executor(),
            pinned.regionCount(),
            (index, worker) -> {
              job.checkWanted();
              pinned.add(
                  index, card.pin(order, cuts.start(index), cuts.length(index), cuts.start(index)));
              report.pinnedBy(index, worker);
              job.advance(Phase.PIN, cuts.length(index));
            });
        job.checkWanted();
      } else {
        pinned.add(0, card.pin(order, order.address(), order.length(), order.iova()));
        job.advance(Phase.PIN, order.length());
      }
    } catch (RuntimeException | Error e) {
      Teardown.undo(e, () -> undo(pinned));
      if (e instanceof RdmaException refusal && refusal.errno() != 0) {
        throw Diagnosis.explain(card, order, cuts, refusal);
      }
      throw e;
    }
    report.spent(Phase.PIN, start);
    order.backing().fallback().ifPresent(report::fellBack);
    return pinned;
  }

  /** Returns the device's refusal, if any. */
  private @Nullable RdmaException join(Job job, PlanReport report, Pinned chunks) {
    long start = System.nanoTime();
    Order order = job.order();
    KeyLog.key(card.name(), "multi-thread-key", order.address(), order.length(), order.iova());
    KeyLayout layout =
        Layouts.join(
            report.cuts(),
            order.iova(),
            planner.alignment(order),
            card.devx().capabilities().maxEntries(),
            index -> chunks.region(index).lkey());
    try {
      chunks.joinUnder(card.createKey(layout, order.access()));
    } catch (RdmaException refusal) {
      return refusal;
    } finally {
      report.spent(Phase.KEY, start);
    }
    job.advance(Phase.KEY, order.length());
    return null;
  }

  private @Nullable RdmaException undoOnFailure(
      Pinned pinned, Supplier<@Nullable RdmaException> step) {
    try {
      return step.get();
    } catch (RuntimeException | Error e) {
      Teardown.undo(e, () -> undo(pinned));
      throw e;
    }
  }
}
