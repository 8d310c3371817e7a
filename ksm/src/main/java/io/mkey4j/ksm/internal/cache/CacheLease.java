package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.OpenKey;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link Lease}. It holds a hazard ticket or a counted hold, and has no
 * atomic field of its own, so that the compiler can do without allocating it.
 */
final class CacheLease implements Lease {
  private final RegionCache cache;
  private final Entry entry;
  private final long ticket;
  private final RegionCache.@Nullable Hold hold;
  private final long address;
  private final long length;
  private final Access access;

  private boolean closed;

  CacheLease(
      RegionCache cache,
      Entry entry,
      long ticket,
      RegionCache.@Nullable Hold hold,
      long address,
      long length,
      Access access) {
    this.cache = cache;
    this.entry = entry;
    this.ticket = ticket;
    this.hold = hold;
    this.address = address;
    this.length = length;
    this.access = access;
  }

  @Override
  public long iova() {
    return address;
  }

  @Override
  public long length() {
    return length;
  }

  @Override
  public Access access() {
    return access;
  }

  @Override
  public int lkey() {
    checkOpen();
    return entry.lkey;
  }

  @Override
  public int rkey() {
    checkOpen();
    OpenKey.checkRemote(access);
    return entry.rkey;
  }

  // Within 35 bytes of bytecode, so that it is inlined on the cold path of a try-with-resources
  // too.
  @Override
  public void close() {
    if (!closed) {
      closed = true;
      cache.giveBack(entry, ticket, hold);
    }
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  private void checkOpen() {
    if (closed || entry.dead) {
      throw new IllegalStateException("the lease, its memory or its domain is closed");
    }
  }
}
