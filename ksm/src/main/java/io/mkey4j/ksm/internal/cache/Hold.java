package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Reaper;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Leases on one entry that are counted under the cache's lock, which guards this. */
final class Hold {
  final Entry entry;

  /** Whether it is a lease on the whole of a {@code LEASED} entry. */
  final boolean vouches;

  private final RegionCache cache;
  private final @Nullable Throwable site;

  // Others may find the entry for as long as this is open, so even a dropped lease keeps its
  // buffer.
  @SuppressWarnings("unused")
  private final @Nullable ByteBuffer buffer;

  private int leases;
  private Reaper.@Nullable Watch leakWatch;

  Hold(
      RegionCache cache,
      Entry entry,
      boolean vouches,
      @Nullable ByteBuffer buffer,
      @Nullable Throwable site) {
    this.cache = cache;
    this.entry = entry;
    this.vouches = vouches;
    this.buffer = buffer;
    this.site = site;
  }

  /** Starts to count leases, which all refer to {@code ref}, as nothing else does. */
  void open(int count, EntryRef ref) {
    leases = count;
    entry.holds++;
    entry.vouchers += vouches ? 1 : 0;
    leakWatch = Reaper.watch(ref, () -> cache.dropped(this));
  }

  /** Ends one lease. It takes the cache's lock. */
  void close() {
    cache.closeLease(this);
  }

  /** Counts one lease less, and says whether it was the last. */
  boolean countDown() {
    if (--leases > 0) {
      return false;
    }
    entry.holds--;
    entry.vouchers -= vouches ? 1 : 0;
    requireNonNull(leakWatch).cancel();
    return true;
  }

  @Nullable Throwable site() {
    return site;
  }

  @Override
  public String toString() {
    return "%s on the cached range [address=0x%x length=%s access=%s]"
        .formatted(
            leases == 1 ? "a lease" : "each of " + leases + " leases",
            entry.start,
            entry.length(),
            entry.access());
  }
}
