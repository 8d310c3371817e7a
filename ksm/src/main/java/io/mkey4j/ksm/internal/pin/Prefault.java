package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.internal.budget.MemoryBudget.Reservation;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.plan.Chunking;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** Faults pages in on several threads. It never changes a byte. */
public final class Prefault {
  /** How pages are brought in: {@link Libc#madvise}, except in tests. */
  public interface Kernel {
    int madvise(long address, long length, int advice);
  }

  // Small enough to balance the threads and to stop soon.
  private static final long SLICE = 4 << 20;
  // A sample costs a system call, so a range gets one for every 16 MiB, within these bounds.
  private static final long BYTES_PER_SAMPLE = 16 << 20;
  private static final int MIN_SAMPLES = 4;
  private static final int MAX_SAMPLES = 32;
  private static final int MAX_SLICES = 1 << 20;

  private final Workers workers;
  private final Kernel kernel;
  private final long slice;

  Prefault(Workers workers, Kernel kernel, long hugePage) {
    // Whole huge pages, so that no two threads fault the same one.
    this.slice = Math.max(SLICE, hugePage);
    this.workers = workers;
    this.kernel = kernel;
  }

  /** Does what it can, and says what that was. Pinning is left to judge a bad range. */
  void run(RegistrationTask task, Reservation room, RecordedPlan report) {
    RegistrationSpec spec = task.spec();
    if (workers.threads() == 1) {
      report.note("pages were not faulted in first, because ksm.threads is 1");
      return;
    }
    if (looksResident(spec)) {
      report.note("the sampled pages were resident, so none was faulted in first");
      return;
    }
    long start = System.nanoTime();
    long size = Math.max(slice, Long.highestOneBit(spec.length() / MAX_SLICES));
    Chunking slices = new Chunking(spec.address(), spec.length(), size);
    List<Mappings.Mapping> mappings = mappingsFor(spec);
    AtomicInteger refusal = new AtomicInteger();
    workers.forEach(
        spec.executor(),
        (int) slices.count(),
        (index, worker) -> {
          task.checkWanted();
          if (refusal.get() == 0) {
            long from = slices.start(index);
            long length = slices.length(index);
            room.step(
                length, () -> refusal.compareAndSet(0, faultIn(spec, mappings, from, length)));
          }
          task.advance(Phase.FAULT, slices.length(index));
        });
    report.spent(Phase.FAULT, start);
    if (refusal.get() == 0) {
      report.note("pages were faulted in by up to " + workers.threads() + " threads");
    } else {
      report.fellBack(
          "went on without prefaulting: madvise(MADV_POPULATE) failed with "
              + Errno.describe(refusal.get())
              + (refusal.get() == LibcAbi.EINVAL
                  ? ", as it does before Linux 5.14, and for a mapping that does not allow the"
                      + " access"
                  : ""));
    }
  }

  /** Runs the pin of part of a range. If that is more than a step, its pages come in first. */
  void asSteps(RegistrationTask task, Reservation room, long address, long length, Runnable pin) {
    if (!room.needsSteps(length)) {
      room.step(length, pin);
      return;
    }
    List<Mappings.Mapping> mappings = mappingsFor(task.spec());
    Chunking slices = new Chunking(address, length, slice);
    AtomicInteger refusal = new AtomicInteger();
    for (long index = 0; index < slices.count() && refusal.get() == 0; index++) {
      task.checkWanted();
      long from = slices.start(index);
      long bytes = slices.length(index);
      room.step(bytes, () -> refusal.set(faultIn(task.spec(), mappings, from, bytes)));
    }
    pin.run();
  }

  /** Returns 0 or the errno. */
  private int faultIn(
      RegistrationSpec spec, List<Mappings.Mapping> mappings, long from, long length) {
    return spec.placing(() -> kernel.madvise(from, length, advice(spec, mappings, from, length)));
  }

  static int adviceFor(RegistrationSpec spec, long address) {
    return advice(spec, mappingsFor(spec), address, 1);
  }

  private static List<Mappings.Mapping> mappingsFor(RegistrationSpec spec) {
    return spec.writes()
        ? List.of()
        : Mappings.overlapping(spec.address(), spec.length()).orElse(List.of());
  }

  // Reading private memory maps only the zero page, and the pin then allocates every page itself.
  // Writing would dirty a shared file.
  private static int advice(
      RegistrationSpec spec, List<Mappings.Mapping> mappings, long address, long length) {
    long covered = address;
    for (Mappings.Mapping mapping : mappings) {
      if (mapping.isPrivateWritable() && mapping.start() <= covered && covered < mapping.end()) {
        covered = mapping.end();
      }
    }
    return spec.writes() || covered >= address + length
        ? LibcAbi.MADV_POPULATE_WRITE
        : LibcAbi.MADV_POPULATE_READ;
  }

  static boolean looksResident(RegistrationSpec spec) {
    long samples = Math.max(MIN_SAMPLES, Math.min(spec.length() / BYTES_PER_SAMPLE, MAX_SAMPLES));
    for (int i = 0; i < samples; i++) {
      // Backwards, because a pool tends to be touched from its start.
      if (!Libc.isResident(spec.end() - 1 - (spec.length() - 1) / (samples - 1) * i)) {
        return false;
      }
    }
    return true;
  }
}
