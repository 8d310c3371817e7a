package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Span;
import org.jspecify.annotations.Nullable;

/**
 * A cached registration, which spans what its cache looks up by. The cache's lock guards what is
 * not final.
 */
public class Entry extends Span {
  /** What a cache may do with an entry that nobody leases. A lookup prefers them in this order. */
  enum Retention {
    /** Keep it, but never release it: it is the key of owned memory. */
    LENT,
    /** Keep it until it is evicted or invalidated. */
    KEPT,
    /** The same, or until the kernel reports that its pages have gone. */
    WATCHED,
    /** Nothing: its memory is known to exist only while a lease on all of it is open. */
    LEASED;

    boolean isEvictable() {
      return this == KEPT || this == WATCHED;
    }
  }

  public final PinnedRange pinned;
  final Retention retention;

  /** Releases the registration and what goes with it. If it throws, it is run again later. */
  final Runnable release;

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

  Entry(PinnedRange pinned, Retention retention, Runnable release) {
    this(pinned.address(), pinned.address() + pinned.length(), pinned, retention, release);
  }

  /** One that is kept until it is evicted or invalidated. */
  protected Entry(long start, long end, PinnedRange pinned, Runnable release) {
    this(start, end, pinned, Retention.KEPT, release);
  }

  private Entry(long start, long end, PinnedRange pinned, Retention retention, Runnable release) {
    super(start, end);
    this.retention = retention;
    this.pinned = pinned;
    this.release = release;
  }

  /** How much of a shortage its release would relieve. It does not change while it is published. */
  protected long weight(Shortage shortage) {
    return switch (shortage) {
      case KEYS -> pinned.pageBytes();
      case MEMLOCK -> pinned.memoryKind().equals(MemoryKind.HOST) ? pinned.pageBytes() : 0;
      case MEMORY -> pinned.heldBytes();
      case MAPPINGS -> retention == Retention.WATCHED ? Watcher.MAPPINGS : 0;
      case WATCHES -> retention == Retention.WATCHED ? 1 : 0;
    };
  }

  public final boolean isRetired() {
    return retired;
  }

  @Override
  public String toString() {
    return "the cached range [address=0x%x length=%s access=%s]"
        .formatted(start, length(), access());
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
