package io.mkey4j.ksm.internal.pin;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.device.Card;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.plan.Cuts;
import io.mkey4j.ksm.internal.plan.Layouts;
import io.mkey4j.ksm.internal.spi.Backing;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** The memory regions of one range, and the key that joins them if they are chunks. */
public final class Pinned {
  private final Cuts cuts;
  private final long iova;
  private final Access access;
  private final Backing backing;
  private final @Nullable Executor executor;
  private final @Nullable Mr[] regions;
  private @Nullable DevxKey key;

  /** Nothing yet: the registrar adds the parts before anyone else sees it. */
  public Pinned(Order order, Cuts cuts) {
    this.cuts = cuts;
    this.iova = order.iova();
    this.access = order.access();
    this.backing = order.backing();
    this.executor = order.executor();
    this.regions = new Mr[(int) cuts.count()];
  }

  public void add(int index, Mr region) {
    regions[index] = region;
  }

  void joinUnder(DevxKey joining) {
    key = joining;
  }

  public long address() {
    return cuts.address();
  }

  public long length() {
    return cuts.length();
  }

  public long iova() {
    return iova;
  }

  public Access access() {
    return access;
  }

  public Backing backing() {
    return backing;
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
      int index = (int) cuts.indexOf(at);
      long next = Math.min(end, cuts.start(index) + cuts.length(index));
      // A chunk's iova is its address; a single region has the range's own.
      Layouts.addEntries(
          region(index).lkey(), key != null ? at : iova + (at - address()), next - at, entries);
      at = next;
    }
  }

  /** Another key over all of the regions, at {@code newIova}. */
  public KeyLayout window(long newIova, int alignment, int maxEntries) {
    return key != null
        ? Layouts.join(cuts, newIova, alignment, maxEntries, index -> region(index).lkey())
        : Layouts.join(
            new Cuts(iova, length(), KeyLayout.MAX_ENTRY_BYTES),
            newIova,
            alignment,
            maxEntries,
            index -> region(0).lkey());
  }

  /** Releases whatever was made, the key first, going on past failures. Call it once. */
  void release(Card card, Workers workers) {
    DevxKey joining = key;
    if (joining == null && regions.length == 1) {
      releaseRegion(card, 0);
    } else {
      Teardown.all(
          joining == null ? () -> {} : () -> card.destroyKey(joining),
          () ->
              workers.forEachRegardless(
                  executor, regions.length, index -> releaseRegion(card, index)));
    }
  }

  private void releaseRegion(Card card, int index) {
    Mr region = regions[index];
    if (region != null) {
      card.unpin(region, backing.equals(Backing.ON_DEMAND) ? 0 : cuts.length(index));
    }
  }
}
