package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.os.Pagemap;
import java.io.UncheckedIOException;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.List;
import java.util.NoSuchElementException;

/** What pinning a range's pages adds to the memory that the kernel cannot reclaim. */
public enum Pages {
  /** The application's: those that are absent. */
  FOREIGN,
  /** Ours, and not yet in memory: all of them. */
  NEW,
  /** A cached file's: all of them, although the kernel goes on counting them as reclaimable. */
  PAGE_CACHE,
  /** Those of another registration: nothing. */
  PINNED,
  /** Outside the limits on memory, as hugetlb pages and a GPU's are: nothing. */
  UNLIMITED;

  // Below this, finding out what the memory is would cost more than pinning it.
  private static final long WORTH_A_LOOK = 1 << 20;
  private static final long WORTH_A_SAMPLE = 16 << 20;

  /** Tells an application's mapping of a file from the rest of its memory. */
  Pages refinedFor(RegistrationSpec spec) {
    if (!spec.memoryKind().equals(MemoryKind.HOST)) {
      return UNLIMITED;
    }
    // A card may not write to the page cache.
    return this == FOREIGN
            && !spec.writes()
            && spec.length() >= WORTH_A_LOOK
            && isCachedFile(spec.address())
        ? PAGE_CACHE
        : this;
  }

  /** Whether pinning would probably add nothing. Only a large range is sampled. */
  boolean seemInUse(RegistrationSpec spec) {
    return this == FOREIGN && spec.length() >= WORTH_A_SAMPLE && Prefault.looksResident(spec);
  }

  /** It may be slow. */
  long addedBytes(RegistrationSpec spec) {
    if (this != FOREIGN) {
      return spec.pageBytes();
    }
    long absent = absentOrUncopied(spec);
    // hugetlbfs has a pool of its own.
    return absent > 0 && Mappings.largestPage(spec.address(), spec.length()) > Libc.pageSize()
        ? 0
        : absent;
  }

  // mincore calls the zero page and a file's cached page resident, but a pin copies both.
  private static long absentOrUncopied(RegistrationSpec spec) {
    try (Pagemap pagemap = new Pagemap()) {
      long bytes = 0;
      for (Mappings.Mapping mapping :
          Mappings.overlapping(spec.address(), spec.length()).orElseThrow()) {
        long start = Math.max(spec.address(), mapping.start());
        long end = Math.min(spec.end(), mapping.end());
        bytes +=
            mapping.isPrivateWritable()
                ? pagemap.uncopiedBytes(start, end)
                : Libc.absentBytes(start, end - start);
      }
      return bytes;
    } catch (UncheckedIOException | NoSuchElementException noProcfs) {
      return Libc.absentBytes(spec.address(), spec.length());
    }
  }

  private static boolean isCachedFile(long address) {
    try (Pagemap pagemap = new Pagemap()) {
      if (pagemap.isPrivate(address, address + 1)) {
        return false;
      }
      for (Mappings.Mapping mapping : Mappings.overlapping(address, 1).orElse(List.of())) {
        if (mapping.hasFile()) {
          try (OpenFile file = new OpenFile(Path.of(mapping.name()))) {
            return !file.isInMemory();
          }
        }
      }
      return false;
    } catch (UncheckedIOException | InvalidPathException sharedMemoryOrGone) {
      return false;
    }
  }
}
