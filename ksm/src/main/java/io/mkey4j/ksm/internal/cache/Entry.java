package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Span;
import org.jspecify.annotations.Nullable;

/** A cached registration. The cache's lock guards what is not final. */
final class Entry extends Span {
  final Retention retention;
  final PinnedRange pinned;

  /** Ends the watch on a {@code WATCHED} entry's pages. */
  final Watcher.@Nullable Watch watch;

  /** The registration that a {@code LENT} entry belongs to. */
  @Nullable Resource owner;

  boolean published;

  /** Out of the index: it takes no new lease. */
  boolean retired;

  /** Its key is gone, or about to go. */
  volatile boolean dead;

  /** Its open {@link Hold}s. Leases in the rings come on top of these. */
  int holds;

  /** Open leases on the whole of a {@code LEASED} entry. */
  int vouchers;

  /** What hits that take no lock go through, while they may. */
  @Nullable EntryRef shared;

  /** Hit since eviction last looked. */
  boolean used;

  boolean queued;
  @Nullable Entry older;
  @Nullable Entry newer;

  Entry(PinnedRange pinned, Retention retention, Watcher.@Nullable Watch watch) {
    super(pinned.address(), pinned.address() + pinned.length());
    this.retention = retention;
    this.pinned = pinned;
    this.watch = watch;
  }

  /**
   * Whether rights {@code has} serve {@code asked}. Remote ones, for trusted peers, must be equal.
   */
  static boolean serves(Access has, Access asked) {
    return has.includes(asked) && (!asked.isRemote() || sameRemoteRights(has, asked));
  }

  static boolean sameRemoteRights(Access one, Access other) {
    return one.plus(Access.LOCAL_WRITE).equals(other.plus(Access.LOCAL_WRITE));
  }

  Access access() {
    return pinned.access();
  }
}
