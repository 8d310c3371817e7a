package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.verbs.Access;

/**
 * The one implementation of {@link Lease}. It has no atomic field of its own, so that the compiler
 * can do without allocating it.
 */
final class CacheLease implements Lease {
  private final Slot slot;
  private final long ticket;
  private final long keys;
  private final long address;
  private final long length;
  private final Access access;
  private boolean closed;

  CacheLease(Slot claimed, long address, long length, Access access) {
    this.slot = claimed;
    this.ticket = claimed.ticket();
    this.keys = claimed.keys;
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
    return (int) keys;
  }

  @Override
  public int rkey() {
    checkOpen();
    TrackedKey.checkRemote(access);
    return (int) (keys >>> Integer.SIZE);
  }

  // Within 35 bytes of bytecode, so that even the cold path of a try-with-resources inlines it.
  @Override
  public void close() {
    if (!closed) {
      closed = true;
      slot.giveBack(ticket);
    }
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  int entryId() {
    checkOpen();
    return (int) (ticket & Slot.ID);
  }

  private void checkOpen() {
    if (closed || slot.state() != ticket) {
      slot.cache.checkAlive(slot, closed);
    }
  }
}
