package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.GrantableLease;
import io.mkey4j.ksm.internal.key.LeaseGrants;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of a cache's {@link Lease}. It is open while its slot has its stamp, or
 * after that while its hold lists it.
 */
final class CacheLease implements GrantableLease {
  private static final VarHandle EXTRA =
      Handles.field(MethodHandles.lookup(), "extra", Object.class);

  private final EntryRef ref;
  private final LeaseSlot slot;
  private final long stamp;
  private final long address;
  private final long length;
  private final Access access;

  // The buffer, if any, or the grants, which then keep it reachable. One field keeps a lease small.
  @SuppressWarnings("unused")
  private @Nullable Object extra;

  CacheLease(
      EntryRef ref,
      LeaseSlot slot,
      long stamp,
      long address,
      long length,
      Access access,
      @Nullable ByteBuffer buffer) {
    this.ref = ref;

    this.slot = slot;
    this.stamp = stamp;
    this.address = address;
    this.length = length;
    this.access = access;
    this.extra = buffer;
  }

  /** A lease in the slot, or null if that is in use or the entry has been disabled. */
  static @Nullable CacheLease take(
      EntryRef ref,
      LeaseSlot slot,
      long address,
      long length,
      Access access,
      @Nullable ByteBuffer buffer) {
    long stamp = slot.nextStamp(ref.tag);
    if (!slot.take(stamp)) {
      return null;
    }
    if (ref.isDisabled()) {
      close(ref, slot, stamp);
      return null;
    }
    slot.hits++;
    try {
      return new CacheLease(ref, slot, stamp, address, length, access, buffer);
    } catch (Throwable e) {
      close(ref, slot, stamp);
      throw e;
    }
  }

  /** Closes a lease that is in no ring. */
  static void close(EntryRef ref) {
    close(ref, LeaseSlot.NONE, LeaseSlot.NO_STAMP);
  }

  static void close(EntryRef ref, LeaseSlot slot, long stamp) {
    if (!slot.free(stamp)) {
      try {
        ref.hold.close(slot, stamp);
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
      close(ref, slot, stamp);
    } finally {
      Object held = EXTRA.getVolatile(this);
      if (held != null) {
        if (held instanceof LeaseGrants grants) {
          grants.close();
        }
        extra = null;
      }
    }
  }

  @Override
  public LeaseGrants grants() {
    while (true) {
      Object held = EXTRA.getVolatile(this);
      Hold hold = open().hold;
      if (held instanceof LeaseGrants grants) {
        return grants;
      }
      LeaseGrants made = hold.cache.grantsOver(this, hold.entry, (ByteBuffer) held);
      // A close that has not seen them is seen here.
      if (EXTRA.compareAndSet(this, held, made) && isOpen()) {
        return made;
      }
      made.close();
    }
  }

  private boolean isOpen() {
    return slot.stamp() == stamp || ref.hold.isAlive(slot, stamp);
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  static IllegalStateException closed() {
    return new IllegalStateException("the lease, its memory or its domain is closed");
  }

  private EntryRef open() {
    if (!isOpen()) {
      throw closed();
    }
    return ref;
  }
}
