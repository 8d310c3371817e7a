package io.mkey4j.verbs.internal.os;

import java.nio.file.Path;
import java.util.stream.LongStream;

/** Reads {@code /proc/self/pagemap}. Safe across threads. */
public final class Pagemap implements AutoCloseable {
  // From Linux's Documentation/admin-guide/mm/pagemap.rst; no exported header has them.
  private static final long PRESENT = 1L << 63;
  private static final long SWAPPED = 1L << 62;
  private static final long FILE_OR_SHARED = 1L << 61;
  private static final long EXCLUSIVE = 1L << 56;
  private static final int BATCH = 4096;

  private final int fd = Libc.openForReading(Path.of("/proc/self/pagemap"));

  /** Whether every page of the range is in memory, and is neither a file's nor shared. */
  public boolean isPrivate(long start, long end) {
    return allPresent(start, end, FILE_OR_SHARED);
  }

  /** Whether every page of the range is in this process's page tables. */
  public boolean isPresent(long start, long end) {
    return allPresent(start, end, 0);
  }

  /**
   * The bytes of a private mapping's pages that a pin would have to allocate: those that are
   * absent, the zero page, a file's, or shared with a child.
   */
  public long uncopiedBytes(long start, long end) {
    long own = PRESENT | EXCLUSIVE;
    return Libc.pageSize()
        * entries(start, end).filter(entry -> (entry & (own | FILE_OR_SHARED)) != own).count();
  }

  private boolean allPresent(long start, long end, long without) {
    return entries(start, end).allMatch(entry -> (entry & (PRESENT | without)) == PRESENT);
  }

  /** They are read as they are needed. A read that fails leaves zeros, as for absent pages. */
  private LongStream entries(long start, long end) {
    long last = (end - 1) / Libc.pageSize();
    return LongStream.iterate(start / Libc.pageSize(), page -> page <= last, page -> page + BATCH)
        .flatMap(
            page -> {
              long[] batch = new long[(int) Math.min(BATCH, last - page + 1)];
              boolean unused = Libc.readAt(fd, batch, page * Long.BYTES);
              return LongStream.of(batch);
            });
  }

  /** Whether the page is known to be neither in memory nor swapped out. */
  public boolean isAbsent(long address) {
    long[] entry = new long[1];
    return Libc.readAt(fd, entry, address / Libc.pageSize() * Long.BYTES)
        && (entry[0] & (PRESENT | SWAPPED)) == 0;
  }

  /** Call it once. */
  @Override
  public void close() {
    Libc.close(fd);
  }
}
