package io.mkey4j.sim.internal.host;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Pagemap;
import java.io.UncheckedIOException;
import java.util.List;

/**
 * Tells, where it can, that a region's pages have gone since it was registered. A card would go on
 * using the old ones, which the simulator cannot do.
 */
public final class Replacement {
  private Replacement() {}

  /** Leaves a mark that a new mapping at the same address lacks. It only turns readahead off. */
  public static void mark(long address, long length) {
    Libc.madvise(address, length, LibcAbi.MADV_RANDOM);
  }

  /** Looks at the page that holds one address of a region whose pages were faulted in. */
  public static boolean isEvident(long address, boolean marked) {
    return wasDiscarded(address)
        || (marked
            && Mappings.details(address, 1, "VmFlags").stream()
                .anyMatch(flags -> !flags.contains("rr")));
  }

  // A file's page may leave the cache, and any may be swapped out, since nothing here pins them.
  private static boolean wasDiscarded(long address) {
    if (Libc.isResident(address)
        || Mappings.overlapping(address, 1).orElse(List.of()).stream()
            .noneMatch(Mappings.Mapping::isPrivateAnonymous)) {
      return false;
    }
    try (Pagemap pagemap = new Pagemap()) {
      return pagemap.isAbsent(address);
    } catch (UncheckedIOException hidden) {
      return false;
    }
  }
}
