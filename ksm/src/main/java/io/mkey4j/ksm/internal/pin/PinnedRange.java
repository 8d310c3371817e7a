package io.mkey4j.ksm.internal.pin;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.plan.Chunking;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The memory regions of one range, and the key that joins them if they are chunks. */
public final class PinnedRange implements CachedRange {
  private final Chunking chunking;
  private final long iova;
  private final Access access;

  private final MemoryKind memoryKind;
  private final @Nullable Executor executor;
  private final @Nullable Mr[] regions;
  private @Nullable DevxKey key;
  private Charge charge = Charge.NONE;

  /** Nothing yet: the registrar adds the parts before anyone else sees it. */
  public PinnedRange(RegistrationSpec spec, Chunking chunking) {
    this.chunking = chunking;
    this.iova = spec.iova();
    this.access = spec.access();

    this.memoryKind = spec.memoryKind();
    this.executor = spec.executor();
    this.regions = new Mr[(int) chunking.count()];
  }

  public void add(int index, Mr region) {
    regions[index] = region;
  }

  /** The range gives it back when it is released. */
  void charged(Charge taken) {
    charge = taken;
  }

  /** The bytes that the budget counts for it. */
  public long heldBytes() {
    return charge.held();
  }

  public long pageBytes() {
    return Libc.pageBytes(address(), length());
  }

  void joinUnder(DevxKey joining) {
    key = joining;
  }

  @Override
  public long address() {
    return chunking.address();
  }

  @Override
  public long length() {
    return chunking.length();
  }

  public long iova() {
    return iova;
  }

  public Access access() {
    return access;
  }

  @Override
  public MemoryKind memoryKind() {
    return memoryKind;
  }

  public int lkey() {
    return key != null ? key.value() : region(0).lkey();
  }

  public int rkey() {
    return key != null ? key.value() : region(0).rkey();
  }

  public int regionCount() {
    return regions.length;
  }

  public Mr region(int index) {
    return requireNonNull(regions[index]);
  }

  /** Adds KLM entries that point straight at the regions under part of the range. */
  public void addEntries(long offset, long length, List<KeyLayout.Entry> entries) {
    long end = address() + offset + length;
    for (long at = address() + offset; at < end; ) {
      int index = (int) chunking.indexOf(at);
      long next = Math.min(end, chunking.start(index) + chunking.length(index));
      // A chunk's iova is its address; a single region has the range's own.
      KeyLayouts.addEntries(
          region(index).lkey(), key != null ? at : iova + (at - address()), next - at, entries);
      at = next;
    }
  }

  /** Whether part of the range lies in more than one region. */
  public boolean crossesChunks(long offset, long length) {
    return key != null
        && chunking.indexOf(address() + offset)
            != chunking.indexOf(address() + offset + length - 1);
  }

  /** One entry for part of the range: in its region, or else in the key that joins the chunks. */
  public KeyLayout.Entry entry(long offset, long length) {
    boolean inChunk = key != null && !crossesChunks(offset, length);
    long at = address() + offset;
    return new KeyLayout.Entry(
        length,
        inChunk ? region((int) chunking.indexOf(at)).lkey() : lkey(),
        inChunk ? at : iova + offset);
  }

  /** Another key over all of the regions, at {@code newIova}. */
  public KeyLayout window(long newIova, int alignment, int maxEntries) {
    return key != null
        ? KeyLayouts.join(chunking, newIova, alignment, maxEntries, index -> region(index).lkey())
        : KeyLayouts.join(
            new Chunking(iova, length(), KeyLayout.MAX_ENTRY_BYTES),
            newIova,
            alignment,
            maxEntries,
            index -> region(0).lkey());
  }

  /** Releases whatever is left, the key first, going on past failures. */
  void release(Hca hca, Workers workers) {
    releaseParts(hca, workers);
    charge.release();
    charge = Charge.NONE;
  }

  private void releaseParts(Hca hca, Workers workers) {
    if (key == null && regions.length == 1) {
      releaseRegion(hca, 0);
      return;
    }
    try {
      if (key != null) {
        hca.destroyKey(key);
        key = null;
      }
    } catch (Throwable e) {
      Teardown.undo(e, () -> releaseRegions(hca, workers));
      throw e;
    }
    releaseRegions(hca, workers);
  }

  private void releaseRegions(Hca hca, Workers workers) {
    if (Stream.of(regions).anyMatch(Objects::nonNull)) {
      workers.forEachRegardless(executor, regions.length, index -> releaseRegion(hca, index));
    }
  }

  private void releaseRegion(Hca hca, int index) {
    Mr region = regions[index];
    if (region != null) {
      hca.unpin(
          region,
          memoryKind.equals(MemoryKind.ON_DEMAND)
              ? 0
              : Libc.pageBytes(chunking.start(index), chunking.length(index)));
      regions[index] = null;
    }
  }
}
