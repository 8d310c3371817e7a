package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.verbs.Access;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of a cache's {@link Lease}. It is open while its slot has its stamp, or
 * after that while its hold lists it.
 */
final class CacheLease implements Lease {
  private final EntryRef ref;
  private final long[] ring;
  private final int slot;
  private final long stamp;
  private final long address;
  private final long length;
  private final Access access;
  private @Nullable ByteBuffer buffer;

  CacheLease(
      EntryRef ref,
      long[] ring,
      int slot,
      long stamp,
      long address,
      long length,
      Access access,
      @Nullable ByteBuffer buffer) {
    this.ref = ref;
    this.ring = ring;
    this.slot = slot;
    this.stamp = stamp;
    this.address = address;
    this.length = length;
    this.access = access;
    this.buffer = buffer;
  }

  static void close(EntryRef ref, long[] ring, int slot, long stamp) {
    if (!LeaseRings.free(ring, slot, stamp)) {
      try {
        ref.hold.close(ring, slot, stamp);
      } finally {
        // Once this is unreachable, the leases that its hold still lists are reported as dropped.
        Reference.reachabilityFence(ref);
      }
    }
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
    return open().lkey;
  }

  @Override
  public int rkey() {
    int rkey = open().rkey;
    TrackedKey.checkRemote(access);
    return rkey;
  }

  @Override
  public void close() {
    try {
      close(ref, ring, slot, stamp);
    } finally {
      Reference.reachabilityFence(buffer);
    }
    if (buffer != null) {
      buffer = null;
    }
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  EntryRef open() {
    if (!LeaseRings.has(ring, slot, stamp) && !ref.hold.isAlive(ring, slot, stamp)) {
      throw new IllegalStateException("the lease, its memory or its domain is closed");
    }
    return ref;
  }
}
