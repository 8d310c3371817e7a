package io.mkey4j.ksm.internal.pin;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Plan.Strategy;
import io.mkey4j.ksm.internal.budget.MemoryBudget.Reservation;
import io.mkey4j.ksm.internal.budget.ProcessBudget;
import io.mkey4j.ksm.internal.device.Diagnosis;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.JfrEvents;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.observe.Waits;
import io.mkey4j.ksm.internal.plan.Chunking;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.ksm.internal.plan.Planner;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.util.MemoryLimits.Binding;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Carries out a plan: all of it, or nothing. */
public final class Registrar {
  /** Pinned memory, and how it came about. */
  public record Outcome(PinnedRange pinned, RecordedPlan plan) {}

  // With so many chunks a thread, a separate pass over the pages costs more than its balance gains.
  private static final int CHUNKS_TO_BALANCE = 4;

  private final Node domain;
  private final Hca hca;
  private final Workers workers;
  private final Planner planner;
  private final Prefault prefault;
  private final HugePageAdvice hugePages;
  private final boolean budgeted;
  private final long maxBytes;

  public Registrar(
      Node domain, Hca hca, Workers workers, SettingValues settings, Prefault.Kernel kernel) {
    this.domain = domain;
    this.hca = hca;
    this.budgeted = settings.get(CoreSettings.MEMORY_BUDGET) && hca.pd().faultsPages();
    this.maxBytes = settings.get(CoreSettings.MAX_BYTES);
    this.workers = workers;
    this.planner =
        new Planner(
            hca.name(),
            settings,
            hca.pd().attributes().maxMrSize(),
            hca::ksm,
            hca::whyNoKsm,
            Libc.hugePageSize(),
            hca.pd()::forkPageSize);
    this.prefault = new Prefault(workers, kernel, Libc.hugePageSize());
    this.hugePages = new HugePageAdvice(settings.get(CoreSettings.HUGE_PAGES));
  }

  public Outcome register(RegistrationTask task) {
    try (Waits.Wait wait =
        hca.waits()
            .begin(
                Waits.Kind.REGISTRATION,
                Objects.toString(task.spec().reason(), "none"),
                task.spec().length())) {
      return JfrEvents.isOn() ? recorded(task) : attempt(task);
    } catch (Throwable e) {
      task.stopListener();
      PinnedRange made = task.pinned;
      if (made != null) {
        Teardown.undo(e, () -> abandon(made, () -> {}));
      }
      if (!(e instanceof RdmaException failure)) {
        throw e;
      }
      RdmaException explained =
          made != null
                  && task.pinning
                  && failure.errno() != 0
                  && failure.reason() != RdmaException.Reason.DEVICE_LOST
                  && !task.expects(failure)
              ? Diagnosis.explain(hca, task.spec(), made.regionCount(), failure)
              : failure;
      KeyLog.refused(hca.name(), explained);
      if (!task.expects(explained)) {
        hca.counters().failed(explained);
      }
      throw explained;
    }
  }

  private Outcome recorded(RegistrationTask task) {
    JfrEvents.Registered event = new JfrEvents.Registered();
    event.begin();
    Outcome outcome = attempt(task);
    RegistrationSpec spec = task.spec();
    event.commit(
        hca.name(),
        spec.reason(),
        spec.address(),
        spec.length(),
        outcome.plan().strategy().toString(),
        outcome.pinned().regionCount());
    return outcome;
  }

  private Outcome attempt(RegistrationTask task) {
    RegistrationSpec spec = task.spec();
    KeyLog.key(hca.name(), spec.reason(), spec.address(), spec.length(), spec.iova());
    OwnedMapping.checkNotReleased(spec);
    Diagnosis.checkSupported(hca, spec);
    RecordedPlan report = new RecordedPlan(hca.name(), hca::isNews, planner.plan(spec));
    PinnedRange pinned = withinBudget(task, report);
    task.awaitListener(workers);
    if (spec.memoryKind().equals(MemoryKind.HOST)
        && (task.pages == Pages.NEW || report.strategy() != Strategy.DIRECT)) {
      requireNonNull(spec.placement())
          .describe(spec.address(), spec.length())
          .ifPresent(report::note);
    }
    if (report.hasFallenBack()) {
      hca.counters().fellBack(Fallback.OTHER_PLAN);
    }
    KeyLog.registered(
        hca.name(),
        report.strategy(),
        pinned.regionCount(),
        pinned.access(),
        pinned.lkey(),
        hca.showsKeys());
    hca.counters()
        .registered(report.nanos(Phase.FAULT), report.nanos(Phase.PIN), report.nanos(Phase.KEY));
    return new Outcome(pinned, report);
  }

  public boolean fitsOneKey(RegistrationSpec spec) {
    return planner.fitsOneKey(spec);
  }

  /** Faults pages in for several registrations of them. */
  public void prefault(RegistrationTask task) {
    if (planner.worthPrefaulting(task.spec()) && !hca.lacksMemlock(task.spec())) {
      RecordedPlan unread =
          new RecordedPlan(hca.name(), hca::isNews, planner.whole(task.spec(), ""));
      try (Reservation room = reserve(task.spec(), pagesOf(task))) {
        hugePages.apply(task.spec(), false, unread);
        prefault.run(task, room, unread);
      }
    }
  }

  /** The most that the process could hold, as far as this domain heeds it. */
  public long capacity() {
    Memlock memlock = hca.pd().memlock();
    long most = memlock.applies() ? Math.min(maxBytes, memlock.limit()) : maxBytes;
    return budgeted ? Math.min(most, ProcessBudget.MEMORY.capacity(ProcessBudget.binding())) : most;
  }

  /** Evicts what is idle, to leave the rest of the process room after {@code bytes} more. */
  public void keepSlack(long bytes) {
    if (budgeted) {
      ProcessBudget.MEMORY.keepSlack(bytes, ProcessBudget.binding());
    }
  }

  private Pages pagesOf(RegistrationTask task) {
    return budgeted ? task.pages.refinedFor(task.spec()) : Pages.UNLIMITED;
  }

  private PinnedRange withinBudget(RegistrationTask task, RecordedPlan report) {
    RegistrationSpec spec = task.spec();
    long registered =
        spec.memoryKind().equals(MemoryKind.HOST) && task.pages != Pages.PINNED
            ? spec.pageBytes()
            : 0;
    Pages pages = pagesOf(task);
    ProcessBudget.REGISTERED.hold(registered, registered > 0 ? maxBytes : Long.MAX_VALUE);
    try (Reservation room = reserve(spec, pages)) {
      PinnedRange pinned = carryOut(task, room, report);
      long held = pages == Pages.NEW || pages == Pages.PAGE_CACHE ? spec.pageBytes() : 0;
      pinned.charged(new Charge(registered, held, pages == Pages.PAGE_CACHE));
      ProcessBudget.MEMORY.hold(held, pages == Pages.PAGE_CACHE);
      return pinned;
    } catch (Throwable e) {
      ProcessBudget.REGISTERED.release(registered);
      throw e;
    }
  }

  private static Reservation reserve(RegistrationSpec spec, Pages pages) {
    Binding binding = requireNonNull(spec.placement()).binding(spec.address());
    boolean addsNothing =
        pages == Pages.PINNED
            || pages == Pages.UNLIMITED
            || (pages.seemInUse(spec)
                && ProcessBudget.MEMORY.hadRoomFor(spec.pageBytes(), binding));
    return ProcessBudget.MEMORY.reserve(
        addsNothing ? 0 : spec.pageBytes(),
        () -> pages.addedBytes(spec),
        pages == Pages.PAGE_CACHE,
        binding);
  }

  public void release(PinnedRange pinned) {
    long start = System.nanoTime();
    if (JfrEvents.isOn()) {
      JfrEvents.Released event = new JfrEvents.Released();
      event.begin();
      undo(pinned);
      event.commit(hca.name(), pinned.address(), pinned.length());
    } else {
      undo(pinned);
    }
    hca.counters().released(System.nanoTime() - start);
  }

  /** Releases what a failure has left with no other holder, if anything, and then runs the step. */
  public void abandon(@Nullable PinnedRange pinned, Runnable afterwards) {
    if (pinned == null) {
      afterwards.run();
    } else {
      new Remains(pinned, afterwards).discard();
    }
  }

  /** A node, so that a refused release is tried again, and its domain waits for it. */
  private final class Remains extends Node {
    private final PinnedRange pinned;
    private final Runnable afterwards;

    Remains(PinnedRange pinned, Runnable afterwards) {
      this.pinned = pinned;
      this.afterwards = afterwards;
    }

    void discard() {
      // A domain that is closing waits for this all the same.
      boolean unused = tryDependOn(domain);
      close();
    }

    @Override
    protected void deallocate() {
      undo(pinned);
      afterwards.run();
    }

    @Override
    public String toString() {
      return "what is left of registering %s bytes at 0x%x"
          .formatted(pinned.length(), pinned.address());
    }
  }

  private void undo(PinnedRange pinned) {
    try (Waits.Wait wait = hca.waits().begin(Waits.Kind.RELEASE, "memory", pinned.length())) {
      pinned.release(hca, workers);
    }
  }

  private PinnedRange carryOut(RegistrationTask task, Reservation room, RecordedPlan report) {
    RegistrationSpec spec = task.spec();
    if (hca.relaxedOnly()) {
      report.note("ordering is relaxed, because this firmware has no other");
    } else if (spec.relaxed() && !spec.relaxedRegions()) {
      report.fellBack(
          "ordering is strict, because relaxed ordering cannot sit under an atomic key");
    }
    // Before any page is faulted in for a range that the kernel is sure to refuse.
    begin(task, report);
    if (planner.worthPrefaulting(spec) || report.strategy() == Strategy.CHUNKED) {
      hca.makeRoom(task.spec(), task::checkWanted);
    }
    hugePages.apply(spec, planner.worthPrefaulting(spec), report);
    if (spec.memoryKind().equals(MemoryKind.HOST)
        && report.chunking().count() >= (long) CHUNKS_TO_BALANCE * workers.threads()) {
      report.note(
          "pages are faulted in as their chunks are pinned, because there are enough chunks to keep"
              + " every thread busy");
    } else if (planner.worthPrefaulting(spec)) {
      prefault.run(task, room, report);
    }
    PinnedRange pinned = pin(task, room, report);
    if (report.strategy() != Strategy.CHUNKED) {
      return pinned;
    }
    RdmaException refusal = join(task, report, pinned);
    if (refusal == null) {
      return pinned;
    }
    hca.pd().loss().check();
    if (!planner.fitsOneRegion(spec)) {

      throw Errno.explained(
          refusal,
          refusal.reason(),
          refusal.getMessage()
              + "; one memory region cannot stand in, because the range is beyond max_mr_size");
    }
    undo(pinned);
    report.switchTo(
        planner.whole(spec, "fell back to one memory region, because " + refusal.getMessage()));
    begin(task, report);
    return pin(task, room, report);
  }

  private static void begin(RegistrationTask task, RecordedPlan report) {
    task.pinned = new PinnedRange(task.spec(), report.chunking());
    task.pinning = true;
  }

  private PinnedRange pin(RegistrationTask task, Reservation room, RecordedPlan report) {
    long start = System.nanoTime();
    RegistrationSpec spec = task.spec();
    Chunking chunking = report.chunking();
    PinnedRange pinned = requireNonNull(task.pinned);
    Runnable checkWanted = task::checkWanted;
    if (report.strategy() == Strategy.CHUNKED) {
      String whyRemote = hca.whyRemoteChunks();
      RegistrationSpec chunk = whyRemote == null ? spec.asChild() : spec;
      if (whyRemote != null && spec.access().isRemote()) {
        report.fellBack("each chunk has a remote key of its own, because " + whyRemote);
      }
      workers.forEach(
          spec.executor(),
          pinned.regionCount(),
          (index, worker) -> {
            task.checkWanted();
            long from = chunking.start(index);
            long length = chunking.length(index);
            prefault.asSteps(
                task,
                room,
                from,
                length,
                () -> pinned.add(index, hca.pin(chunk, from, length, from, checkWanted)));
            report.pinnedBy(index, worker);
            task.advance(Phase.PIN, chunking.length(index));
          });
      task.checkWanted();
    } else {
      prefault.asSteps(
          task,
          room,
          spec.address(),
          spec.length(),
          () ->
              pinned.add(
                  0, hca.pin(spec, spec.address(), spec.length(), spec.iova(), checkWanted)));
      task.advance(Phase.PIN, spec.length());
    }
    task.pinning = false;
    report.spent(Phase.PIN, start);
    spec.memoryKind().fallback().ifPresent(report::fellBack);
    return pinned;
  }

  /** Returns the device's refusal, if any. */
  private @Nullable RdmaException join(
      RegistrationTask task, RecordedPlan report, PinnedRange chunks) {
    long start = System.nanoTime();
    RegistrationSpec spec = task.spec();
    KeyLog.key(hca.name(), "multi-thread-key", spec.address(), spec.length(), spec.iova());
    KeyLayout layout =
        KeyLayouts.join(
            report.chunking(),
            spec.iova(),
            planner.alignment(spec),
            hca.devx().capabilities().maxEntries(),
            index -> chunks.region(index).lkey());
    try {
      chunks.joinUnder(hca.createKey(layout, spec.access()));
    } catch (RdmaException refusal) {
      return refusal;
    } finally {
      report.spent(Phase.KEY, start);
    }
    task.advance(Phase.KEY, spec.length());
    return null;
  }
}
