package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.entries.Entry;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Span;
import java.nio.ByteBuffer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** An entry that is a registration, and gives leases. */
public class RegisteredEntry extends Entry {
  /** What a cache may do with an entry that nobody leases. A lookup prefers them in this order. */
  enum Retention {
    /** Keep it, but never release it: it is the key of owned memory. */
    BORROWED,
    /** Keep it until it is evicted or invalidated. */
    CACHED,
    /** The same, or until the kernel reports that its pages have gone. */
    WATCHED,
    /** Nothing: its memory is known to exist only while a lease on all of it is open. */
    LEASED;

    boolean isEvictable() {
      return this == CACHED || this == WATCHED;
    }
  }

  public final PinnedRange pinned;
  final Retention retention;
  final Supplier<KeyContext> context;
  private final Runnable release;

  /** The open leases on the whole of a {@code LEASED} entry. */
  int wholeLeases;

  /** What hits that take no lock go through, while they may. */
  @Nullable EntryRef shared;

  /** One that is kept until it is evicted or invalidated. */
  protected RegisteredEntry(
      Entries cache, KeyContext context, Span span, PinnedRange pinned, Runnable release) {
    this(cache, () -> context, span, pinned, Retention.CACHED, release);
  }

  RegisteredEntry(
      Entries cache,
      Supplier<KeyContext> context,
      Span span,
      PinnedRange pinned,
      Retention retention,
      Runnable release) {
    super(cache, span.start, span.end);
    this.context = context;
    this.retention = retention;
    this.pinned = pinned;
    this.release = release;
  }

  /**
   * What one new lease is to lie on. It needs the cache's monitor.
   *
   * @param hit whether the entry was found, and not made for it
   */
  public final Backing lease(boolean hit, @Nullable Throwable site) {
    return lease(hit, false, null, site);
  }

  final EntryRef lease(
      boolean hit, boolean whole, @Nullable ByteBuffer buffer, @Nullable Throwable site) {
    used |= hit;
    LeaseCount count = new LeaseCount(this, whole && retention == Retention.LEASED, buffer, site);
    EntryRef ref = new EntryRef(count, null, 0);
    count.open(ref, () -> 1);
    return ref;
  }

  @Override
  protected final void free() {
    release.run();
  }

  @Override
  protected final long bytes() {
    return pinned.pageBytes();
  }

  @Override
  protected final boolean isOwned() {
    return retention != Retention.BORROWED;
  }

  @Override
  protected final boolean isEvictable() {
    return retention.isEvictable();
  }

  @Override
  protected long weight(Shortage shortage) {
    return switch (shortage) {
      case KEYS -> pinned.pageBytes();
      case MEMLOCK -> pinned.memoryKind().equals(MemoryKind.HOST) ? pinned.pageBytes() : 0;
      case MEMORY -> pinned.heldBytes();
      case MAPPINGS -> retention == Retention.WATCHED ? Watcher.MAPPINGS : 0;
      case WATCHES -> retention == Retention.WATCHED ? 1 : 0;
    };
  }

  @Override
  protected final void countUsers() {
    if (shared != null) {
      used |= shared.hits().disable(shared);
      shared = null;
    }
  }

  @Override
  protected final boolean takeUsed() {
    boolean sharedWasUsed = shared != null && shared.takeUsed();
    return super.takeUsed() || sharedWasUsed;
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
