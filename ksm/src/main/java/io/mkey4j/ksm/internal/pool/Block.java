package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.MemoryHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * An extent from its cutting until it is joined again, through any number of owners. Only its owner
 * or a cache refers to it, so one that is collected was dropped by its owner.
 */
final class Block implements Backing {
  private static final byte[] ZEROS = new byte[16 << 10];
  private static final int MAX_VIEW = 1 << 30;

  final Extent extent;
  final long address;
  private final ArenaPool pool;
  private final long size;
  private final TrackedRegistration arena;
  private final int lkey;
  // Views are slices of this, which takes no lock.
  private volatile @Nullable ByteBuffer bytes;
  // So many of its first bytes may hold what an earlier owner left.
  private long used;

  /** It needs the pool's lock. */
  Block(ArenaPool pool, Extent extent) {
    this.arena = extent.arena.registration;
    this.lkey = arena.lkey();
    this.pool = pool;
    this.extent = extent;
    this.address = extent.address;
    this.size = extent.size;
    this.used = Math.max(0, extent.arena.unusedFrom - address);
    extent.arena.unusedFrom = Math.max(extent.arena.unusedFrom, address + size);
  }

  /** Prepares the first {@code length} bytes for a new owner. */
  void zero(long length) {
    long end = Math.min(length, used);
    for (long at = 0; at < end; at += ZEROS.length) {
      int count = (int) Math.min(ZEROS.length, end - at);
      if (size > MAX_VIEW) {
        viewOfArena(at, count).put(0, ZEROS, 0, count);
      } else {
        allBytes().put((int) at, ZEROS, 0, count);
      }
    }
    used = Math.max(used, length);
  }

  ByteBuffer view(long offset, int length) {
    return size > MAX_VIEW ? viewOfArena(offset, length) : allBytes().slice((int) offset, length);
  }

  /** A big-endian view of at least its first {@code length} bytes. */
  ByteBuffer sharedView(long length) {
    return size > MAX_VIEW
        ? viewOfArena(0, Math.toIntExact(length)).order(ByteOrder.BIG_ENDIAN)
        : allBytes();
  }

  /** Its bytes on any domain. The caller keeps this. */
  Backing on(ArenaHost host) {
    if (host.context().equals(context())) {
      return this;
    }
    if (pool.showsOldBytes() && !host.context().trustsPeers()) {
      throw new IllegalArgumentException(
          "%s does not zero its buffers, because of ksm.trust_peers, but %s does not trust its peers"
              .formatted(pool, host.context().domain()));
    }
    return new OtherCardBacking(host.registerToo(arena, pool.access()), pool.grantable);
  }

  @Override
  public KeyContext context() {
    return arena.context();
  }

  @Override
  public Node owner() {
    return arena;
  }

  @Override
  public PinnedRange pinned() {
    return arena.pinned();
  }

  @Override
  public int lkey() {
    return lkey;
  }

  @Override
  public boolean isAlive() {
    return arena.isOpen();
  }

  @Override
  public Access grantable(Access access) {
    return pool.grantable;
  }

  @Override
  public boolean givesBackAtOnce() {
    return isAlive();
  }

  @Override
  public void giveBack(int ticket, long length) {
    pool.giveBack(this, length);
  }

  private ByteBuffer allBytes() {
    ByteBuffer all = bytes;
    if (all == null) {
      all = viewOfArena(0, (int) size).order(ByteOrder.BIG_ENDIAN);
      bytes = all;
    }
    return all;
  }

  private ByteBuffer viewOfArena(long offset, int length) {
    MemoryHandle memory = extent.arena.memory;
    return memory.view(address - memory.address() + offset, length);
  }
}
