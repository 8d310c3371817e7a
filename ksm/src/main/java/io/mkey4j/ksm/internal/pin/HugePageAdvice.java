package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.HugePageMode;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.util.Ranges;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Objects;

/** Asks for huge pages under memory that is about to be pinned, or says that they would help. */
final class HugePageAdvice {
  private final boolean byDefault;

  HugePageAdvice(boolean byDefault) {
    this.byDefault = byDefault;
  }

  /** {@code large} says whether the range is worth a suggestion. It never changes a byte. */
  void apply(RegistrationSpec spec, boolean large, RecordedPlan report) {
    boolean wanted = Objects.requireNonNullElse(spec.hugePages(), byDefault);
    if (!(wanted || (large && spec.hugePages() == null))
        || !spec.memoryKind().equals(MemoryKind.HOST)) {
      return;
    }
    long start = Ranges.roundUp(spec.address(), Libc.hugePageSize());
    long end = Ranges.roundDown(spec.end(), Libc.hugePageSize());
    if (wanted) {
      advise(spec, start, end, report);
    } else if (start < end && wouldHelp(spec, end)) {
      report.note(
          "the memory was untouched and has small pages: ksm.huge_pages=yes would ask for huge"
              + " ones, which are faster");
    }
  }

  private static void advise(RegistrationSpec spec, long start, long end, RecordedPlan report) {
    if (start >= end || Prefault.looksResident(spec)) {
      report.note(
          "no huge pages were asked for, because "
              + (start >= end
                  ? "the range holds no whole one"
                  : "the sampled pages were resident"));
      return;
    }
    long advised = 0;
    for (Mappings.Mapping mapping : Mappings.overlapping(start, end - start).orElse(List.of())) {
      long from = Ranges.roundUp(Math.max(start, mapping.start()), Libc.hugePageSize());
      long to = Ranges.roundDown(Math.min(end, mapping.end()), Libc.hugePageSize());
      if (mapping.isPrivateAnonymous() && from < to) {
        int errno = Libc.madvise(from, to - from, LibcAbi.MADV_HUGEPAGE);
        if (errno != 0) {
          report.fellBack(
              "went on with small pages: madvise(MADV_HUGEPAGE) failed with "
                  + Errno.describe(errno));
          return;
        }
        advised += to - from;
      }
    }
    if (advised == 0) {
      report.note("no huge pages were asked for, because the memory is not private and anonymous");
    } else if (isOff()) {
      report.fellBack("huge pages were asked for, but the kernel's mode for them is never");
    } else {
      report.note(
          "huge pages were asked for under "
              + Values.formatSize(advised)
              + ", and that advice stays on the mapping");
    }
  }

  // Faulting in one end of the last whole huge page shows, at the other, which size the kernel
  // gives.
  private static boolean wouldHelp(RegistrationSpec spec, long end) {
    long last = end - Libc.hugePageSize();
    if (Libc.isResident(last)
        || Libc.madvise(last, 1, Prefault.adviceFor(spec, last)) != 0
        || Libc.isResident(end - 1)
        || isOff()) {
      return false;
    }
    try (Pagemap pagemap = new Pagemap()) {
      return pagemap.isPrivate(last, last + 1);
    } catch (UncheckedIOException hidden) {
      return false;
    }
  }

  private static boolean isOff() {
    return HugePageMode.read().orElse("never").equals("never");
  }
}
